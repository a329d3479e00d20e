package admission

import (
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"

	v1 "gke-gpu-platform/api/v1"
)

// Gate is all that differs between the two queues. Under either, an attempt begins when the run's next Job exists and
// is not suspended.
type Gate interface {
	// Options says how the plans are to be made.
	Options() Options
	// Planned is told of the cluster after each plan.
	Planned(Cluster)
	// WantsJob reports whether a run with this verdict should have its next Job now.
	WantsJob(Verdict) bool
	// Mark makes its last changes to a run's Job before that is created.
	Mark(*batchv1.Job, *v1.ModelTuning)
	// ExplainWait says what to do about a Job that stays suspended although there is room for it.
	ExplainWait(*batchv1.Job) string
	// ExplainSuspension says why the Job of an attempt has been suspended.
	ExplainSuspension(context.Context, *batchv1.Job) (Suspension, error)
}

// Options are a gate's rules for a plan.
type Options struct {
	// With StrictOrder the plan admits the runs, oldest first. Without it, the plan only says what each run waits for.
	StrictOrder bool
	// PreemptionDelay is how long a high run waits before it stops its team's low runs, and those before they queue again.
	PreemptionDelay time.Duration
}

// Suspension is why a Job was suspended after it had started.
type Suspension struct {
	// Reclaimed says that the Job's GPUs were borrowed, and have gone to another team.
	Reclaimed bool
	// Unstarted says that the queue has taken back its admission, since the Job's pods did not start in its time.
	Unstarted bool
	Message   string
}

// BuiltIn is the operator's own queue. It creates a Job only when there is room, so the Job is never suspended.
type BuiltIn struct{}

// Options asks for strict order.
func (BuiltIn) Options() Options { return Options{StrictOrder: true} }

// Planned does nothing.
func (BuiltIn) Planned(Cluster) {}

// WantsJob is true once the plan has admitted the run.
func (BuiltIn) WantsJob(verdict Verdict) bool { return verdict == admitted }

// Mark does nothing.
func (BuiltIn) Mark(*batchv1.Job, *v1.ModelTuning) {}

// ExplainWait is needed only if a person or a webhook has suspended the Job.
func (BuiltIn) ExplainWait(waiting *batchv1.Job) string {
	return fmt.Sprintf("Something other than the stack has suspended Job %s. Delete the Job to have it made again.", waiting.Name)
}

// ExplainSuspension knows of no cause.
func (BuiltIn) ExplainSuspension(_ context.Context, suspended *batchv1.Job) (Suspension, error) {
	return Suspension{Message: fmt.Sprintf("Job %s was suspended.", suspended.Name)}, nil
}
