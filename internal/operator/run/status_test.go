package run

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "gke-gpu-platform/api/v1"
)

func TestFinishedIsTrueAtEitherEndAlsoIfAnOlderOperatorSawIt(t *testing.T) {
	for state, want := range map[v1.State]bool{v1.Succeeded: true, v1.Failed: true, v1.Suspended: false} {
		r := newRig(t, v1.Spec{Suspend: true})
		ended := metav1.NewTime(r.time.Now())
		r.setStatus(v1.Status{State: state, Reason: "Earlier", Timestamp: &ended})
		r.wait(time.Hour)
		r.step()
		finished := meta.FindStatusCondition(r.run().Status.Conditions, v1.Finished)
		require.NotNil(t, finished)
		assert.Equal(t, want, finished.Status == metav1.ConditionTrue, state)
		assert.True(t, finished.LastTransitionTime.Equal(&ended))
	}
}

func TestTimeLeftGoesByThePaceOfThisAttemptsSteps(t *testing.T) {
	r := newRig(t, v1.Spec{})
	message := func() string { return r.run().Status.Message }
	r.attempt(corev1.PodRunning)
	r.wait(time.Hour) // It downloads the model.
	r.reach(8)
	assert.Regexp(t, "^Follow it", message())
	r.reach(9)
	assert.Regexp(t, "^About 2 h 45 min left. Follow it", message(), "990 steps of 10 seconds")

	version := r.run().ResourceVersion
	r.restart()
	r.reach(9)
	r.reach(9)
	assert.Equal(t, version, r.run().ResourceVersion, "the estimate stays until there is another step")

	r.deletePods()
	r.step()
	r.wait(time.Hour)
	r.attempt(corev1.PodRunning)
	r.reach(389)
	assert.Regexp(t, "^Follow it", message())
	r.reach(399)
	assert.Regexp(t, "^About 10 min left", message())
	r.reach(990)
	assert.Regexp(t, "^Less than a minute left", message())
}
