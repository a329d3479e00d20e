package run

import (
	"testing"

	"github.com/stretchr/testify/assert"

	v1 "gke-gpu-platform/api/v1"
)

func TestBadInputFailsBeforeAJobIsMade(t *testing.T) {
	typo := map[string]v1.Text{"learningRate": "0,01"}
	for name, c := range map[string]struct {
		spec            v1.Spec
		ownTrainerImage bool
		want            string
	}{
		"a bad value":                           {spec: v1.Spec{Parameters: typo}, want: v1.ReasonBadParameter},
		"a bad value in a suspended run":        {spec: v1.Spec{Parameters: typo, Suspend: true}, want: v1.ReasonBadParameter},
		"a dataset outside the volume":          {spec: v1.Spec{DataSetName: "../../a"}, want: v1.ReasonBadDataset},
		"a model outside the volume":            {spec: v1.Spec{BaseModel: "/opt/model"}, want: v1.ReasonModelNotFound},
		"the stack's image may hold the model":  {v1.Spec{BaseModel: "/opt/model"}, true, v1.ReasonStarting},
		"but it runs the built-in trainer":      {v1.Spec{Parameters: typo}, true, v1.ReasonBadParameter},
		"a run's own image takes what it likes": {spec: v1.Spec{Image: "own", Parameters: typo, DataSetName: "/a", BaseModel: "/b"}, want: v1.ReasonStarting},
		"and so does its own command":           {spec: v1.Spec{Command: []string{"own"}, Parameters: typo}, want: v1.ReasonStarting},
	} {
		r := newRig(t, c.spec)
		r.builder.Platform.OwnTrainerImage = c.ownTrainerImage
		r.step()
		r.step()
		assert.Equal(t, c.want, r.run().Status.Reason, name)
		assert.Equal(t, c.want != v1.ReasonStarting, len(r.jobs()) == 0, name)
	}
}

func TestAllBadInputIsToldAtOnce(t *testing.T) {
	r := newRig(t, v1.Spec{Parameters: map[string]v1.Text{"epochs": "3"}, DataSetName: "/a", BaseModel: "/b"})
	r.step()
	assert.Regexp(t, "numberOfEpochs.*\ndataSetName .*\nbaseModel ", r.run().Status.Message)
}
