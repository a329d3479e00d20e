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
	"k8s.io/apimachinery/pkg/types"

	v1 "gke-gpu-platform/operator/api/v1"
	"gke-gpu-platform/operator/platform"
)

// Cluster is what a plan is made from. It is only read.
type Cluster struct {
	Platform *platform.Platform
	Runs     []v1.ModelTuning
	Pods     []corev1.Pod
	Quotas   []corev1.ResourceQuota
	Claims   []corev1.PersistentVolumeClaim
	Now      time.Time
}

// Verdict is the state that a waiting run should move to: Pending when it is admitted, else Queued or Failed.
type Verdict struct {
	State           v1.State
	Reason, Message string
}

var admitted = Verdict{State: v1.Pending}

// Queue holds the latest plan. An admission lasts from one plan to the next until the run's status
// names a Job, so a cache that lags can't give the same GPUs away twice; from then on the status is
// the record, so a restart loses nothing.
type Queue struct {
	mutex   sync.RWMutex
	entries map[types.UID]entry
}

type entry struct {
	Verdict
	generation int64
	attempts   int32
	// Orders runs made in the same second: the resource version at which the run was first seen.
	arrival uint64
}

// Verdict is absent until a plan has seen the run as it is now.
func (q *Queue) Verdict(run *v1.ModelTuning) (Verdict, bool) {
	q.mutex.RLock()
	defer q.mutex.RUnlock()
	e, found := q.entries[run.UID]
	return e.Verdict, found && e.generation == run.Generation && e.attempts == run.Status.Attempts
}

// Plan judges all waiting runs in one pass, and returns those with a new verdict.
// Only one Plan may run at a time.
func (q *Queue) Plan(cluster Cluster) (changed []*v1.ModelTuning) {
	type waiter struct {
		run *v1.ModelTuning
		entry
	}
	var holders []*v1.ModelTuning
	var waiters []waiter
	for i := range cluster.Runs {
		run := &cluster.Runs[i]
		if !wantsToRun(run, cluster.Platform) {
			continue
		}
		if run.Status.Job != "" {
			holders = append(holders, run)
			continue
		}
		e, known := q.entries[run.UID]
		if !known {
			e.arrival, _ = strconv.ParseUint(run.ResourceVersion, 10, 64) // If it is no number, names decide.
		}
		if e.Verdict == admitted && e.attempts == run.Status.Attempts {
			holders = append(holders, run)
		} else {
			e.Verdict = Verdict{}
		}
		e.generation, e.attempts = run.Generation, run.Status.Attempts
		waiters = append(waiters, waiter{run, e})
	}
	slices.SortFunc(waiters, func(a, b waiter) int {
		return cmp.Or(a.run.CreationTimestamp.Compare(b.run.CreationTimestamp.Time),
			cmp.Compare(a.arrival, b.arrival), cmp.Compare(a.run.Name, b.run.Name))
	})

	books := newLedger(cluster, holders)
	entries := make(map[types.UID]entry, len(waiters))
	for _, w := range waiters {
		if w.Verdict != admitted {
			w.Verdict = books.judge(w.run)
		}
		entries[w.run.UID] = w.entry
		if w.entry != q.entries[w.run.UID] {
			changed = append(changed, w.run)
		}
	}
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.entries = entries
	return changed
}

func wantsToRun(run *v1.ModelTuning, p *platform.Platform) bool {
	if _, managed := p.Namespaces[run.Namespace]; !managed || run.Status.State.Finished() || run.DeletionTimestamp != nil {
		return false
	}
	// A run that is being suspended holds its GPUs until its status lets go of the Job.
	return run.Status.Job != "" || !run.Spec.Suspend && !p.Paused
}
