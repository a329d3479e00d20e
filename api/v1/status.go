package v1

import (
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Status is where a run stands. It is also all that the operator remembers about it.
// ---
// Only the operator writes it. Were it not atomic, the API server would store each field's owner, which nearly doubles
// the size of a run.
// +structType=atomic
type Status struct {
	// +optional
	State State `json:"state,omitempty"`
	// When state last changed.
	// +optional
	Timestamp *metav1.Time `json:"timestamp,omitempty"`
	// Why the run is in this state, in one word.
	// +optional
	Reason string `json:"reason,omitempty"`
	// The cause and, where there is one, the remedy.
	// +optional
	Message string `json:"message,omitempty"`
	// Running, Succeeded, Failed and Finished, for kubectl wait; with spec.serveAs, also Served.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// The metadata.generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Steps done and steps in all, such as 12/100.
	// +optional
	Progress string `json:"progress,omitempty"`
	// The loss of the last step, on that step's rows alone.
	// +optional
	Loss string `json:"loss,omitempty"`
	// The latest loss on the rows that are held out. This is the figure to compare runs by.
	// +optional
	HeldOutLoss string `json:"heldOutLoss,omitempty"`
	// The tuned model's mean score on held-out rows, such as the share of its answers that are right. See parameters.score.
	// +optional
	Score string `json:"score,omitempty"`
	// The same for the model that the run started from.
	// +optional
	BaseScore string `json:"baseScore,omitempty"`
	// The mean reward of the last step's answers, with objective grpo.
	// +optional
	Reward string `json:"reward,omitempty"`
	// Done once the run's data has been checked and tokenized on CPU, or Skipped if that is left to its first attempt.
	// +optional
	Preparation Preparation `json:"preparation,omitempty"`
	// How many times the pod that prepares the data has been made again.
	// +optional
	PreparationRestarts int32 `json:"preparationRestarts,omitempty"`
	// How many times the run has been started. Each attempt has a Job of its own.
	// +optional
	Attempts int32 `json:"attempts,omitempty"`
	// How many of spec.retries are used up.
	// +optional
	RetriesUsed int32 `json:"retriesUsed,omitempty"`
	// Restarts in a row that used no retry and got no further than furthestStep. Too many fail the run.
	// +optional
	RestartsWithoutProgress int32 `json:"restartsWithoutProgress,omitempty"`
	// The highest step that an earlier attempt reached.
	// +optional
	FurthestStep int64 `json:"furthestStep,omitempty"`
	// When a run whose start timed out joins the queue again.
	// +optional
	NextAttemptTime *metav1.Time `json:"nextAttemptTime,omitempty"`
	// Orders the runs that were created in the same second; the lowest goes first.
	// +optional
	QueueOrder int64 `json:"queueOrder,omitempty"`
	// The stack has had room for this run. If it shrinks, the run waits and does not fail.
	// +optional
	Fitted bool `json:"fitted,omitempty"`
	// The pool that the run is in, waits for, or ended in. It differs from spec.pool after a fallback.
	// +optional
	Pool string `json:"pool,omitempty"`
	// While the run is in a fallback pool, the spec.pool that it fell back from.
	// +optional
	FallbackFrom string `json:"fallbackFrom,omitempty"`
	// The fallback pools whose GPUs have turned out too small for the run.
	// +listType=set
	// +optional
	UnfitPools []string `json:"unfitPools,omitempty"`
	// The Job of the attempt in progress, or of the one that ended the run.
	// +optional
	Job string `json:"job,omitempty"`
	// Where the trainer says the model is, relative to the volume.
	// +optional
	Output string `json:"output,omitempty"`
	// The folder on the volume that the run named in spec.startFrom left.
	// +optional
	StartFrom string `json:"startFrom,omitempty"`
	// The model that the result was tuned from, as the trainer reported it.
	// +optional
	BaseModel string `json:"baseModel,omitempty"`
	// For how long the pods of all its attempts have had a node, times their GPUs.
	// +optional
	GPUSeconds int64 `json:"gpuSeconds,omitempty"`
	// What their share of those nodes has cost, in US dollars at list prices. It is empty where no price is known.
	// +optional
	EstimatedCost string `json:"estimatedCost,omitempty"`
	// What the operator needs in order to go on counting gpuSeconds and estimatedCost.
	// +optional
	Meter Meter `json:"meter,omitzero"`
	// When the run first left the queue. Suspending it clears this.
	// +optional
	StartTime *metav1.Time `json:"startTime,omitempty"`
	// When the run succeeded or failed.
	// +optional
	CompletionTime *metav1.Time `json:"completionTime,omitempty"`
}

// Meter is where the count of a run's use stands. Money is in millionths of a dollar, so that rounding does not add up.
type Meter struct {
	// Everything before this time has been counted.
	// +optional
	CountedUntil *metav1.Time `json:"countedUntil,omitempty"`
	// The pods that had a node at that time.
	// +optional
	Pods int32 `json:"pods,omitempty"`
	// What each of those pods costs.
	// +optional
	MicroDollarsPerHour int64 `json:"microDollarsPerHour,omitempty"`
	// The cost so far.
	// +optional
	MicroDollars int64 `json:"microDollars,omitempty"`
}

// Preparation says how the preparing of a run's data ended.
//
// +kubebuilder:validation:Enum=Done;Skipped
type Preparation string

// The ways in which it can end, other than by failing the run.
const (
	PreparationDone    Preparation = "Done"
	PreparationSkipped Preparation = "Skipped"
)

// Finished is the condition that is true once the run has succeeded or failed.
const Finished = "Finished"

// State is a run's stage of life.
//
// +kubebuilder:validation:Enum=Pending;Queued;Running;Suspended;Succeeded;Failed
type State string

// The states of a run.
const (
	Pending   State = "Pending"
	Queued    State = "Queued"
	Running   State = "Running"
	Suspended State = "Suspended"
	Succeeded State = "Succeeded"
	Failed    State = "Failed"
)

// Finished reports whether the state is one that a run never leaves.
func (s State) Finished() bool { return s == Succeeded || s == Failed }

// QueueOrder ranks the runs that were created in the same second. It is the resource version at which the operator first
// saw the run, which the status then keeps. If that version is not a number, it is 0 and names decide.
func (run *ModelTuning) QueueOrder() int64 {
	if run.Status.QueueOrder != 0 {
		return run.Status.QueueOrder
	}
	version, _ := strconv.ParseInt(run.ResourceVersion, 10, 64)
	return version
}
