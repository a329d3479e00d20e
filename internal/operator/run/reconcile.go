// Package run takes each ModelTuning from its preparation and the queue, through one Job per attempt, to its end.
//
// Job names follow from the status, and the status names a Job before it is made or, under Kueue, once it is admitted.
// So the operator can stop at any point without making a Job twice or losing a run.
package run

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "gke-gpu-platform/api/v1"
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
	builder  job.Builder
	metrics  *stackMetrics
	slots    slots
	wakeRun  func(context.Context, types.NamespacedName)

	knownRuns        atomic.Int64
	planned          atomic.Bool // the queue has made its first plan
	caughtUp         atomic.Bool // every run has been reconciled once
	timers           sync.Map    // types.NamespacedName to *runTimers
	trainerCreatedAt sync.Map    // namespace to time.Time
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
	roomSince         time.Time // since when Kueue could have admitted the run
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
	if err := r.deleteLeftovers(ctx, owned); err != nil {
		return err
	}
	if r.run.Status.State.Finished() {
		return r.cleanUpFinished(ctx, r.currentAttempt(owned).Job)
	}
	r.run.Status.QueueOrder = admission.Order(r.run)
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
	if r.run.NeedsPreparing() {
		return r.prepare(ctx, owned, verdict, judged)
	}
	if r.builder.Platform.Kueue != nil {
		return r.waitForKueue(ctx, owned, verdict, judged)
	}
	// A run that has no verdict yet needs no timer: the planner wakes it when it has one.
	if !r.suspendOrExpire() && !r.waitAfterAbandonedStart() && !r.waitForEarlierPods(owned) && judged && !r.leaveFallbackLine() {
		r.admit(verdict)
	}
	return nil
}

// suspendOrExpire stops a run that is suspended, paused with the stack, retired with its team or past its deadline. It reports whether it did.
func (r *runReconciler) suspendOrExpire() bool {
	spec, status := &r.run.Spec, &r.run.Status
	switch {
	case spec.Suspend:
		r.setState(v1.Suspended, v1.ReasonSuspended, "Set spec.suspend to false to go on from the last checkpoint.")
	case r.builder.Platform.IsRetired(r.run.Namespace):
		r.setState(v1.Suspended, v1.ReasonRetired, fmt.Sprintf("The team is retired. Set teams.%s.retired to false and run pulumi up to go on from the last checkpoint.", r.run.Namespace))
	case r.builder.Platform.Paused:
		r.setState(v1.Suspended, v1.ReasonPaused, "The stack is paused. Set paused to false and run pulumi up to go on from the last checkpoint.")
	case r.elapsed(status.StartTime, spec.ActiveDeadlineSeconds):
		r.setState(v1.Failed, v1.ReasonDeadlineExceeded, fmt.Sprintf("Not finished after activeDeadlineSeconds (%d). Its checkpoints stay in %s; give the next run longer.",
			*spec.ActiveDeadlineSeconds, job.Folder(r.run)))
		return true
	default:
		return false
	}
	status.Job, status.StartTime, status.NextAttemptTime = "", nil, nil
	r.returnToOwnPool()
	return true
}

// waitForEarlierPods reports whether the next attempt must wait, because an earlier pod may still write to the folder.
func (r *runReconciler) waitForEarlierPods(owned *objects) bool {
	if !r.hasLivePods(owned) {
		return false
	}
	if !r.gaveWay() && r.run.Status.Reason != v1.ReasonPreparing {
		r.setStarting("Waiting for the pods of the last attempt to stop.")
	}
	r.wakeAt(r.now.Add(recheckInterval))
	return true
}

// admit applies the queue's verdict. For an admitted run it names the next Job, which the next reconcile creates.
func (r *runReconciler) admit(verdict admission.Verdict) {
	switch {
	case r.now.Before(r.nextAttempt):
		r.wakeAt(r.nextAttempt)
	case verdict.State != v1.Pending:
		r.wait(verdict)
	default:
		r.beginAttempt()
	}
}

// wait puts the verdict in the status. A run that gave up its GPUs goes on saying so for as long as it is in line.
func (r *runReconciler) wait(verdict admission.Verdict) {
	if !r.gaveWay() || !verdict.InLine() {
		r.setState(verdict.State, verdict.Reason, verdict.Message)
	}
}

func (r *runReconciler) gaveWay() bool {
	return r.run.Status.Reason == v1.ReasonReclaimed || r.run.Status.Reason == v1.ReasonOutranked
}

func (r *runReconciler) beginAttempt() {
	status := &r.run.Status
	status.Job = job.NextName(r.run)
	status.Attempts++
	r.progressAt, r.refusedSince, r.preparing, r.firstSighting = time.Time{}, time.Time{}, 0, sighting{}
	if status.StartTime == nil {
		status.StartTime = r.timestamp()
	}
	r.setStarting(startingMessage)
}

// elapsed reports whether that many seconds have passed since start. If not, it wakes the run when they have.
func (r *runReconciler) elapsed(start *metav1.Time, seconds *int32) bool {
	if start == nil || seconds == nil {
		return false
	}
	end := start.Add(time.Duration(*seconds) * time.Second)
	r.wakeAt(end)
	return !r.now.Before(end)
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
