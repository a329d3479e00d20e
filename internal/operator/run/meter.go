package run

import (
	"cmp"
	"math"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/operator/attempt"
)

// meterInterval is how stale a run's use may get. It is also brought up to date with every other change of the status.
const meterInterval = 5 * time.Minute

// reading is a run's use until now. The totals and the time up to which they count are written together,
// so no second is counted twice, whenever the operator stops.
type reading struct {
	gpuSeconds int64
	meter      v1.Meter
	isDue      bool // it is worth a write of its own
}

// readMeter adds what the run's pods have used since the last count. It returns nil if that is nothing.
func (r *runReconciler) readMeter(owned *objects) *reading {
	status, now := &r.run.Status, r.timestamp().Time
	last, since := status.Meter, cmp.Or(status.Meter.CountedUntil, &metav1.Time{}).Time
	// A run that ended under an older operator has only its last attempt's pods left, which would give a wrong total.
	if r.run.Spec.GPUs == 0 || status.State.Finished() && last.Pods == 0 {
		return nil
	}
	var held time.Duration
	var holding, stillKnown int32
	isDue := false
	for i := range owned.pods.Items {
		pod := &owned.pods.Items[i]
		from, until := attempt.HeldNode(pod, r.now)
		switch {
		case from.IsZero() || !until.IsZero() && until.Before(since):
			continue
		case until.IsZero():
			holding, until = holding+1, now
		default:
			isDue = isDue || until.After(since)
		}
		if !from.After(since) {
			from, stillKnown = since, stillKnown+1
		}
		held += max(until.Sub(from), 0)
		isDue = isDue || now.Sub(from) >= meterInterval
	}
	// A pod that has vanished is noticed at once, unless the operator was down. Then its Job may know when it ended.
	if vanished := last.Pods - stillKnown; vanished > 0 {
		held += time.Duration(vanished) * max(cmp.Or(r.currentAttempt(owned).JobEnded(), now).Sub(since), 0)
	}
	if holding > 0 {
		r.wakeAt(now.Add(meterInterval))
	}
	if held == 0 && holding == last.Pods {
		return nil
	}

	// Pods keep their price while they stop, although the run may have moved to another pool by then.
	price := last.MicroDollarsPerHour
	if last.Pods == 0 {
		price = r.podPrice()
	}
	return &reading{
		gpuSeconds: status.GPUSeconds + int64(held.Seconds())*int64(r.run.Spec.GPUs),
		meter: v1.Meter{
			CountedUntil: &metav1.Time{Time: now}, Pods: holding, MicroDollarsPerHour: price,
			MicroDollars: last.MicroDollars + int64(math.Round(held.Hours()*float64(price))),
		},
		isDue: isDue || holding < last.Pods,
	}
}

// podPrice is a pod's share of its node's price, in millionths of a dollar an hour. It is 0 if that is unknown.
func (r *runReconciler) podPrice() int64 {
	stack, name := r.builder.Platform, r.run.CurrentPool()
	pool := stack.Pools[name]
	share := float64(stack.Footprint(pool, int(r.run.Spec.GPUs))) / float64(max(pool.UnitsPerNode, 1))
	return int64(math.Round(stack.NodeHourly[name] * share * 1e6))
}

func (use *reading) writeTo(status *v1.Status) {
	status.GPUSeconds, status.Meter = use.gpuSeconds, use.meter
	if use.meter.MicroDollars > 0 || use.meter.MicroDollarsPerHour > 0 {
		status.EstimatedCost = strconv.FormatFloat(float64(use.meter.MicroDollars)/1e6, 'f', 4, 64)
	}
}
