// Package run takes each ModelTuning from its preparation and the queue, through one Job per attempt, to its end.
//
// A Job's name follows from the status, and an attempt begins when the run's next Job exists and is not suspended.
// So the operator can stop at any point without making a Job twice or losing a run.
package run

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/operator/admission"
	"gke-gpu-platform/internal/operator/job"
)

// recheckInterval is how often a run is reconciled while it waits for something that sends no event.
const recheckInterval = 10 * time.Second

// reconciler holds what all runs share.
type reconciler struct {
	client   client.Client // reads from the cache
	live     client.Reader // reads from the API server
	readLog  func(ctx context.Context, namespace, pod string) (string, error)
	logReads *rate.Limiter
	events   events.EventRecorder
	clock    clock.PassiveClock
	queue    *admission.Queue
	gate     admission.Gate
	refusals func() (byTeam map[string]string, known bool) // of the teams that have spent their budget
	builder  job.Builder
	metrics  *stackMetrics
	slots    slots
	wakeRun  func(context.Context, types.NamespacedName)

	knownRuns        atomic.Int64
	planned          atomic.Bool // the queue has made its first plan
	caughtUp         atomic.Bool // every run has been reconciled once
	timers           sync.Map    // types.NamespacedName to *runTimers
	trainerCreatedAt sync.Map    // namespace to time.Time
	trainerCreations singleflight.Group
}

// runTimers is what the operator keeps in memory about a run between reconciles. Losing it does no harm.
type runTimers struct {
	uid               types.UID
	reconciled        atomic.Bool
	supersededVersion string // the resource version that the last write of the status replaced
	nextAttempt       time.Time
	nextLogRead       time.Time
	progressAt        time.Time // when the attempt began to train, or last took a step
	preparing         int64     // the last value of attempt.Report's Preparing
	firstSighting     sighting
	refusedSince      time.Time // when the API server first refused the attempt's Job
	roomSince         time.Time // since when there has been room for the run's suspended Job
}

// runReconciler reconciles one run once. Its methods change run.Status, which is written once at the end.
type runReconciler struct {
	*reconciler
	*runTimers
	run    *v1.ModelTuning
	now    time.Time
	wakeIn time.Duration
	moved  bool     // to another pool
	use    *reading // nil if the run has used nothing since the last count
	// The run has a preparing pod, or waits to get one.
	wantsSlot bool
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	run := &v1.ModelTuning{}
	if err := r.client.Get(ctx, request.NamespacedName, run); err != nil {
		r.timers.Delete(request.NamespacedName)
		r.metrics.use.forget(request.NamespacedName)
		r.releaseSlot(ctx, request.NamespacedName)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	current := &runReconciler{reconciler: r, runTimers: r.timersOf(run), run: run, now: r.clock.Now()}
	defer current.reconciled.Store(true)
	if run.DeletionTimestamp != nil {
		r.releaseSlot(ctx, request.NamespacedName)
		return reconcile.Result{}, nil
	}
	// If the cache has not seen our last write, acting on it would repeat work. That write will wake the run again.
	if run.ResourceVersion == current.supersededVersion {
		return reconcile.Result{}, nil
	}
	r.metrics.noteIfFailed(run)
	r.metrics.use.note(run)
	before := run.Status.DeepCopy()
	if err := current.advance(ctx); err != nil {
		return reconcile.Result{}, err
	}
	if !run.Status.State.Finished() {
		current.wakeAt(current.deadline())
	}
	if !current.wantsSlot || run.Status.State.Finished() {
		r.releaseSlot(ctx, request.NamespacedName)
	}
	if err := current.writeStatus(ctx, before); err == nil {
		r.metrics.use.add(run, before)
	} else if !apierrors.IsConflict(err) {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	return reconcile.Result{RequeueAfter: current.wakeIn}, nil
}

// advance takes the run's next step: it cleans up, prepares the data, follows the current attempt, or starts a new one.
func (r *runReconciler) advance(ctx context.Context) error {
	if _, managed := r.builder.Platform.Namespaces[r.run.Namespace]; !managed {
		if !r.run.Status.State.Finished() {
			r.setState(v1.Pending, v1.ReasonNamespaceNotManaged, fmt.Sprintf(
				"The stack does not manage namespace %s. Create the run in the stack's namespace, or in one of its teams.", r.run.Namespace))
		}
		return nil
	}
	owned, err := r.list(ctx, r.client, client.MatchingFields{byRun: string(r.run.UID)})
	if err != nil {
		return err
	}
	r.use = r.readMeter(owned)
	notePrepared(r.run, r.currentPreparation(owned), r.now)
	if err := r.deleteLeftovers(ctx, owned); err != nil {
		return err
	}
	if r.run.Status.State.Finished() {
		return r.cleanUpFinished(ctx, r.currentAttempt(owned).Job)
	}
	r.run.Status.QueueOrder = r.run.QueueOrder()
	if r.run.Status.Pool == "" {
		r.setPool(r.run.Spec.Pool)
	}
	if r.run.Status.Job != "" {
		err := r.follow(ctx, r.currentAttempt(owned))
		r.returnToOwnPool()
		return err
	}
	if r.wasMoved() {
		r.run.Status.NextAttemptTime = nil // Whatever kept its pods from starting, another pool is worth a try at once.
		r.setPool(r.run.Spec.Pool)
	}
	if reason, message := r.badInput(); reason != "" {
		r.setState(v1.Failed, reason, message)
		return nil
	}
	if r.run.AwaitsEarlierRun() {
		return r.awaitEarlierRun(ctx)
	}
	verdict, judged := r.queue.Verdict(r.run)
	// A run that has just given way must wait for the next plan.
	judged = judged && !verdict.EndsAttempt()
	if judged && verdict.State != v1.Failed {
		r.run.Status.Fitted = true
	}
	// The plan that lifts a budget may come between the reading of this verdict and that of the reason to stop.
	judged = judged && verdict.State != v1.Suspended
	if r.run.NeedsPreparing() {
		return r.prepare(ctx, owned, verdict, judged)
	}
	return r.awaitAdmission(ctx, owned, verdict, judged)
}

// stop is the state of a run that may not go on.
type stop struct {
	state           v1.State
	reason, message string
}

// reasonToStop finds out whether the run is cancelled, suspended, paused with the stack, retired with its team or past
// its deadline.
func (r *runReconciler) reasonToStop() (why stop, found bool) {
	const goOn = " to go on from the last checkpoint."
	overBudget := r.queue.OverBudget(r.run)
	switch spec, deadline := &r.run.Spec, r.deadline(); {
	case metav1.HasAnnotation(r.run.ObjectMeta, contract.CancelledAnnotation):
		return stop{v1.Failed, v1.ReasonCancelled, "The run was cancelled. Any checkpoints stay in " + r.run.Folder() + "."}, true
	case spec.Suspend:
		return stop{v1.Suspended, v1.ReasonSuspended, "Set spec.suspend to false" + goOn}, true
	case r.builder.Platform.IsRetired(r.run.Namespace):
		remedy := fmt.Sprintf("Set teams.%s.retired to false and run pulumi up", r.run.Namespace)
		return stop{v1.Suspended, v1.ReasonRetired, "The team is retired. " + remedy + goOn}, true
	case r.builder.Platform.Paused:
		return stop{v1.Suspended, v1.ReasonPaused, "The stack is paused. Set paused to false and run pulumi up" + goOn}, true
	case overBudget != "":
		return stop{v1.Suspended, v1.ReasonOverBudget, overBudget + " The run then goes on from its checkpoint."}, true
	case !deadline.IsZero() && !r.now.Before(deadline):
		return stop{v1.Failed, v1.ReasonDeadlineExceeded, fmt.Sprintf(
			"Not finished after activeDeadlineSeconds (%d). Its checkpoints stay in %s; give the next run longer.",
			*spec.ActiveDeadlineSeconds, r.run.Folder())}, true
	}
	return stop{}, false
}

func (r *runReconciler) stop(why stop) {
	r.setState(why.state, why.reason, why.message)
	if status := &r.run.Status; why.state == v1.Suspended {
		status.Job, status.StartTime, status.NextAttemptTime = "", nil, nil
		r.returnToOwnPool()
	}
}

// deadline is zero for a run that has none, or has not started.
func (r *runReconciler) deadline() time.Time {
	return after(r.run.Status.StartTime, r.run.Spec.ActiveDeadlineSeconds)
}

// after returns the zero time unless it has both a start and a number of seconds.
func after(start *metav1.Time, seconds *int32) time.Time {
	if start == nil || seconds == nil {
		return time.Time{}
	}
	return start.Add(time.Duration(*seconds) * time.Second)
}

func (r *runReconciler) wakeAt(t time.Time) {
	if wait := t.Sub(r.now); wait > 0 && (r.wakeIn == 0 || wait < r.wakeIn) {
		r.wakeIn = wait
	}
}

func (r *reconciler) timersOf(run *v1.ModelTuning) *runTimers {
	key := client.ObjectKeyFromObject(run)
	if timers, found := r.timers.Load(key); found && timers.(*runTimers).uid == run.UID {
		return timers.(*runTimers)
	}
	timers := &runTimers{uid: run.UID}
	r.timers.Store(key, timers)
	return timers
}
