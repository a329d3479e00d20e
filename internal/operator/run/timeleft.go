package run

import (
	"fmt"
	"math"
	"time"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/operator/attempt"
)

// sighting is a step of the current attempt, and when the operator saw it.
type sighting struct {
	step int64
	at   time.Time
}

// setTraining sets the reason Training. The estimate is a sentence, or "" while there is none.
func (r *runReconciler) setTraining(estimate string) {
	r.setState(v1.Running, v1.ReasonTraining,
		fmt.Sprintf("%sFollow it with: kubectl logs -f -n %s job/%s", estimate, r.run.Namespace, r.run.Status.Job))
}

// estimateTimeLeft puts the time left in the message, going by the pace since the first step that the operator saw.
// That leaves out the download, and the steps of earlier attempts. It is called only when the step has changed, so
// it causes no write of its own.
func (r *runReconciler) estimateTimeLeft(report attempt.Report) {
	first := r.firstSighting
	if first.step == 0 || report.Step <= first.step {
		r.firstSighting = sighting{report.Step, r.now}
		return
	}
	secondsPerStep := r.now.Sub(first.at).Seconds() / float64(report.Step-first.step)
	r.setTraining(describeTimeLeft(secondsPerStep * float64(report.TotalSteps-report.Step)))
}

func describeTimeLeft(seconds float64) string {
	switch minutes := math.Round(seconds / 60); {
	case seconds < 60:
		return "Less than a minute left. "
	case minutes < 60:
		return fmt.Sprintf("About %.0f min left. ", minutes)
	default:
		return fmt.Sprintf("About %.0f h %.0f min left. ", math.Floor(minutes/60), math.Mod(minutes, 60))
	}
}
