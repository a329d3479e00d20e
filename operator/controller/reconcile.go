// Package controller takes each ModelTuning from the queue, through one Job per attempt, to its end.
//
// The status is written before the Job it names is made, and Job names follow from the status.
// So the operator can stop at any point without making a Job twice or losing a run.
package controller

import (
	"context"
	"errors"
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

	v1 "gke-gpu-platform/operator/api/v1"
	"gke-gpu-platform/operator/attempt"
	"gke-gpu-platform/operator/job"
	"gke-gpu-platform/operator/queue"
)

// How often a run is looked at while it waits for something that sends no event.
const recheckInterval = 10 * time.Second

type reconciler struct {
	client   client.Client // reads from the cache
	live     client.Reader
	readLog  func(ctx context.Context, namespace, pod string) (string, error)
	logReads *rate.Limiter
	events   events.EventRecorder
	clock    clock.PassiveClock
	queue    *queue.Queue
	builder  job.Builder

	knownRuns      atomic.Int64
	planned        atomic.Bool
	caughtUp       atomic.Bool
	memos          sync.Map // types.NamespacedName to *memo
	trainerShipped sync.Map // namespace to time.Time
}

// memo is what is remembered of a run between passes. Losing it does no harm.
type memo struct {
	uid               types.UID
	lookedAt          atomic.Bool
	supersededVersion string
	nextAttempt       time.Time
	nextLogRead       time.Time
	progressAt        time.Time // when the attempt began to train, or last took a step
	refusedSince      time.Time // when the API server first refused the attempt's Job
}

// pass is one look at one run. Its steps change run.Status, which is written once at the end.
type pass struct {
	*reconciler
	*memo
	run    *v1.ModelTuning
	now    time.Time
	wakeIn time.Duration
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	run := &v1.ModelTuning{}
	if err := r.client.Get(ctx, request.NamespacedName, run); err != nil {
		r.memos.Delete(request.NamespacedName)
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	p := &pass{reconciler: r, memo: r.memoOf(run), run: run, now: r.clock.Now()}
	defer p.lookedAt.Store(true)
	// A cache that has not seen our last write would have us repeat what is done. Its event is on the way.
	if run.DeletionTimestamp != nil || run.ResourceVersion == p.supersededVersion {
		return reconcile.Result{}, nil
	}
	before := run.Status.DeepCopy()
	if err := p.advance(ctx); err != nil {
		return reconcile.Result{}, err
	}
	if err := p.publish(ctx, before); err != nil && !apierrors.IsConflict(err) {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	return reconcile.Result{RequeueAfter: p.wakeIn}, nil
}

func (p *pass) advance(ctx context.Context) error {
	if _, managed := p.builder.Platform.Namespaces[p.run.Namespace]; !managed {
		if !p.run.Status.State.Finished() {
			p.become(v1.Pending, v1.ReasonNamespaceNotManaged, fmt.Sprintf(
				"The stack does not manage namespace %s. Create the run in the stack's namespace, or in one of its teams.", p.run.Namespace))
		}
		return nil
	}
	owned, err := p.list(ctx, p.client, client.MatchingFields{byRun: string(p.run.UID)})
	if err != nil {
		return err
	}
	if err := errors.Join(p.deleteEarlierJobs(ctx, owned), p.deleteOrphans(ctx, owned)); err != nil {
		return err
	}
	if p.run.Status.State.Finished() {
		return p.retire(ctx, p.attemptIn(owned).Job)
	}
	p.run.Status.QueueOrder = queue.Order(p.run)
	if p.run.Status.Job != "" {
		return p.follow(ctx, p.attemptIn(owned))
	}
	if reason, message := p.badInput(); reason != "" {
		p.become(v1.Failed, reason, message)
		return nil
	}
	verdict, judged := p.queue.Verdict(p.run)
	if judged && verdict.State != v1.Failed {
		p.run.Status.Fitted = true
	}
	if !p.halt() && !p.setAside() && !p.lastAttemptLives(owned) && judged { // The queue wakes the run when it has a verdict.
		p.admit(verdict)
	}
	return nil
}

// halt applies suspend, the stack's paused and the deadline, and reports whether one held.
func (p *pass) halt() bool {
	spec, status := &p.run.Spec, &p.run.Status
	switch {
	case spec.Suspend:
		p.become(v1.Suspended, v1.ReasonSuspended, "Set spec.suspend to false to go on from the last checkpoint.")
	case p.builder.Platform.Paused:
		p.become(v1.Suspended, v1.ReasonPaused, "The stack is paused. Set paused to false and run pulumi up to go on from the last checkpoint.")
	case p.elapsed(status.StartTime, spec.ActiveDeadlineSeconds):
		p.become(v1.Failed, v1.ReasonDeadlineExceeded, fmt.Sprintf("Not finished after activeDeadlineSeconds (%d). Its checkpoints stay in %s; give the next run longer.",
			*spec.ActiveDeadlineSeconds, job.Folder(p.run)))
		return true
	default:
		return false
	}
	status.Job, status.StartTime, status.NextAttemptTime = "", nil, nil
	return true
}

// lastAttemptLives holds the next attempt back while an earlier pod may still write to the run's folder.
func (p *pass) lastAttemptLives(owned *objects) bool {
	for i := range owned.pods.Items {
		if attempt.Live(&owned.pods.Items[i], p.now) {
			p.starting("Waiting for the pods of the last attempt to stop.")
			p.wakeAt(p.now.Add(recheckInterval))
			return true
		}
	}
	return false
}

// admit starts the next attempt, when the queue agrees.
func (p *pass) admit(verdict queue.Verdict) {
	status := &p.run.Status
	switch {
	case p.now.Before(p.nextAttempt):
		p.wakeAt(p.nextAttempt)
	case verdict.State != v1.Pending:
		p.become(verdict.State, verdict.Reason, verdict.Message)
	default:
		status.Attempts++
		status.Job = job.Name(p.run, status.Attempts)
		p.progressAt, p.refusedSince = time.Time{}, time.Time{}
		if status.StartTime == nil {
			status.StartTime = p.timestamp()
		}
		p.starting(startingMessage)
	}
}

// elapsed reports whether that many seconds have passed since start, and wakes the run when they have.
func (p *pass) elapsed(start *metav1.Time, seconds *int32) bool {
	if start == nil || seconds == nil {
		return false
	}
	end := start.Add(time.Duration(*seconds) * time.Second)
	p.wakeAt(end)
	return !p.now.Before(end)
}

func (p *pass) wakeAt(t time.Time) {
	if wait := t.Sub(p.now); wait > 0 && (p.wakeIn == 0 || wait < p.wakeIn) {
		p.wakeIn = wait
	}
}

func (r *reconciler) memoOf(run *v1.ModelTuning) *memo {
	key := client.ObjectKeyFromObject(run)
	if m, found := r.memos.Load(key); found && m.(*memo).uid == run.UID {
		return m.(*memo)
	}
	m := &memo{uid: run.UID}
	r.memos.Store(key, m)
	return m
}
