package status

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/cli/cluster"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube"
)

// team is a namespace that has a GPU quota, or uses GPUs without one.
type team struct {
	Name      string `json:"name"`
	Retired   bool   `json:"retired"`
	Quota     *int   `json:"quota"`
	Guarantee *int   `json:"guarantee"`
	InUse     int    `json:"inUse"`
	Borrowed  *int   `json:"borrowed"`
	// These are the sums over its runs that still exist.
	GPUSeconds    int64    `json:"gpuSeconds"`
	EstimatedCost *float64 `json:"estimatedCost"`
}

type waiter struct {
	Team    string `json:"team"`
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	GPUs    int    `json:"gpus"`
	Pool    string `json:"pool"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// AgeSeconds is the object's age, by which the queue goes.
	AgeSeconds int `json:"ageSeconds"`
}

func (s *snapshot) teams(holders []holder) []team {
	rows, used := map[string]team{}, map[string]map[string]int{}
	for _, h := range holders {
		if used[h.Namespace] == nil {
			used[h.Namespace] = map[string]int{}
		}
		used[h.Namespace][h.pool] += h.gpus
		rows[h.Namespace] = team{Name: h.Namespace, InUse: rows[h.Namespace].InUse + h.gpus}
	}
	for _, quota := range s.quotas {
		var share contract.Share
		_ = json.Unmarshal([]byte(quota.Annotations[contract.ShareAnnotation]), &share) // Under the built-in queue there is none.
		row := team{Name: quota.Namespace, Retired: share.Retired, InUse: rows[quota.Namespace].InUse}
		row.Quota = new(int(quota.Spec.Hard.Name("requests."+contract.GPUResource, "").Value()))
		if share.Guarantee != nil {
			row.Guarantee, row.Borrowed = borrowing(share.Guarantee, used[quota.Namespace])
		}
		rows[quota.Namespace] = row
	}
	for i := range s.runs {
		if row, found := rows[s.runs[i].Namespace]; found {
			row.GPUSeconds += s.runs[i].Status.GPUSeconds
			if cost, err := strconv.ParseFloat(s.runs[i].Status.EstimatedCost, 64); err == nil {
				row.EstimatedCost = dollars(*cmp.Or(row.EstimatedCost, new(0.0)) + cost)
			}
			rows[row.Name] = row
		}
	}
	return append([]team{}, slices.SortedFunc(maps.Values(rows), func(a, b team) int { return cmp.Or(b.InUse-a.InUse, cmp.Compare(a.Name, b.Name)) })...)
}

// borrowing compares pool by pool, since a guarantee in one gives no right to another. A member can't tell the pool
// of a pod that selects none, so such a pod counts against whatever is left of the guarantees.
func borrowing(guarantee, used map[string]int) (guaranteed, borrowed *int) {
	total, left, beyond := 0, 0, 0
	for pool, gpus := range guarantee {
		total, left = total+gpus, left+max(gpus-used[pool], 0)
	}
	for pool, gpus := range used {
		own := guarantee[pool]
		if pool == "" {
			own = left
		}
		beyond += max(gpus-own, 0)
	}
	return &total, &beyond
}

// waiters lists whatever wants GPUs and has none, the oldest first.
func (s *snapshot) waiters() []waiter {
	found := []waiter{}
	add := func(kind string, meta metav1.ObjectMeta, gpus int, pool, reason, message string) {
		found = append(found, waiter{meta.Namespace, kind, meta.Name, gpus, pool, reason, message, int(s.now.Sub(meta.CreationTimestamp.Time) / time.Second)})
	}
	addPod := func(kind string, meta metav1.ObjectMeta, spec corev1.PodSpec, pods int32, reason, message string) {
		if gpus := kube.GPUsOf(&corev1.Pod{Spec: spec}); gpus > 0 {
			add(kind, meta, gpus*int(pods), spec.NodeSelector[contract.PoolLabel], reason, message)
		}
	}
	slices.SortFunc(s.runs, func(a, b v1.ModelTuning) int { return cmp.Compare(a.QueueOrder(), b.QueueOrder()) })
	for i := range s.runs {
		if run := &s.runs[i]; run.Status.State != v1.Running && !run.Status.State.Finished() {
			add("run", run.ObjectMeta, run.Spec.TotalGPUs(), run.Status.Pool, run.Status.Reason, run.Status.Message)
		}
	}
	for i := range s.pods {
		if pod := &s.pods[i]; pod.Spec.NodeName == "" && pod.Labels[contract.RunLabel] == "" {
			message := "It " + cluster.Trouble(pod)
			if holders := pod.Annotations[kube.HeldByAnnotation]; holders != "" {
				message = "Held by " + holders + ", which may not be stopped. " + message
			}
			addPod("pod", pod.ObjectMeta, pod.Spec, 1, v1.ReasonWaitingForNode, message)
		}
	}
	for _, plain := range s.plainJobs {
		if plain.Spec.Suspend != nil && *plain.Spec.Suspend {
			addPod("job", plain.ObjectMeta, plain.Spec.Template.Spec, *plain.Spec.Parallelism, "WaitingForKueue", "kubectl describe workloads says why.")
		}
	}
	for i := range s.deployments {
		if d := &s.deployments[i]; cluster.Refusal(d) != "" {
			addPod("deployment", d.ObjectMeta, d.Spec.Template.Spec, max(*d.Spec.Replicas-d.Status.UpdatedReplicas, 1), v1.ReasonPodRefused, cluster.Refusal(d))
		}
	}
	slices.SortStableFunc(found, func(a, b waiter) int { return b.AgeSeconds - a.AgeSeconds })
	return found
}
