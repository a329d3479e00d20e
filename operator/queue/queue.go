// Package queue decides which runs may start: oldest first, and only when the namespace's quota
// and the pool both have room for the whole run.
package queue

import (
	"cmp"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "gke-gpu-platform/operator/api/v1"
	"gke-gpu-platform/operator/platform"
)

// Cluster is what a plan is made from. It is only read.
type Cluster struct {
	Platform *platform.Platform
	Runs     []v1.ModelTuning
	Pods     []corev1.Pod
	Nodes    []metav1.PartialObjectMetadata
	Quotas   []corev1.ResourceQuota
	Claims   []corev1.PersistentVolumeClaim
	Awake    []Replica
	Now      time.Time
}

// Verdict is the state that a waiting run should move to: Pending when it is admitted, else Queued or Failed. A
// suspended run gets the verdict Suspended if the stack has room for it, and otherwise no verdict.
type Verdict struct {
	State           v1.State
	Reason, Message string
}

var admitted = Verdict{State: v1.Pending}

// Queue holds the latest plan. It remembers an admission from one plan to the next until the run's status names a Job,
// so that a stale cache can't make it give the same GPUs away twice. From then on the status records the admission, so
// a restart of the operator loses nothing.
type Queue struct {
	mutex   sync.RWMutex
	entries map[types.UID]entry
	usage   *gpuUsage
}

type entry struct {
	Verdict
	generation int64
	attempts   int32
}

// Order ranks the runs that were created in the same second. It is the resource version at which the operator first saw
// the run, which the status then keeps. If that version is not a number, Order is 0 and names decide.
func Order(run *v1.ModelTuning) int64 {
	if run.Status.QueueOrder != 0 {
		return run.Status.QueueOrder
	}
	version, _ := strconv.ParseInt(run.ResourceVersion, 10, 64)
	return version
}

// Verdict returns the run's verdict, and false until a plan has seen the run's current spec and attempt.
func (q *Queue) Verdict(run *v1.ModelTuning) (Verdict, bool) {
	q.mutex.RLock()
	defer q.mutex.RUnlock()
	e, found := q.entries[run.UID]
	return e.Verdict, found && e.generation == run.Generation && e.attempts == run.Status.Attempts
}

// Plan judges all waiting runs in one pass, and returns those with a new verdict.
// Only one Plan may run at a time.
func (q *Queue) Plan(cluster Cluster) (changed []*v1.ModelTuning) {
	cluster.Platform = cluster.withAwakeReplicas()
	type waiter struct {
		run   *v1.ModelTuning
		order int64
		entry
	}
	var holders, suspended []*v1.ModelTuning
	var waiters []waiter
	for i := range cluster.Runs {
		run := &cluster.Runs[i]
		_, managed := cluster.Platform.Namespaces[run.Namespace]
		switch {
		case !managed || run.Status.State.Finished() || run.DeletionTimestamp != nil || run.Status.NextAttemptTime != nil:
		case run.AwaitsEarlierRun():
		case run.Status.Job != "": // A run that is being suspended holds its GPUs until status.job is cleared.
			holders = append(holders, run)
		case run.Spec.Suspend || cluster.Platform.Paused:
			suspended = append(suspended, run)
		default:
			e := entry{generation: run.Generation, attempts: run.Status.Attempts}
			if last := q.entries[run.UID]; last.Verdict == admitted && last.attempts == e.attempts {
				e.Verdict, holders = admitted, append(holders, run)
			}
			waiters = append(waiters, waiter{run, Order(run), e})
		}
	}
	slices.SortFunc(waiters, func(a, b waiter) int {
		return cmp.Or(a.run.CreationTimestamp.Compare(b.run.CreationTimestamp.Time), cmp.Compare(a.order, b.order),
			cmp.Compare(a.run.Name, b.run.Name), cmp.Compare(a.run.Namespace, b.run.Namespace))
	})

	usage := newGPUUsage(cluster, holders)
	entries := make(map[types.UID]entry, len(waiters))
	record := func(run *v1.ModelTuning, e entry) {
		entries[run.UID] = e
		if e != q.entries[run.UID] {
			changed = append(changed, run)
		}
	}
	for _, w := range waiters {
		if w.Verdict != admitted {
			w.Verdict = usage.judge(w.run)
		}
		record(w.run, w.entry)
	}
	// A run that is admitted but has no Job yet gives way in a later plan.
	for _, run := range usage.inTheWay(cluster, holders) {
		if run.Status.Job != "" {
			record(run, entry{GiveWay, run.Generation, run.Status.Attempts})
		}
	}
	for _, run := range suspended {
		if reason, _ := usage.neverFits(run); reason == "" {
			record(run, entry{Verdict{State: v1.Suspended}, run.Generation, run.Status.Attempts})
		}
	}
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.entries, q.usage = entries, usage
	return changed
}
