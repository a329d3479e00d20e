package scaler

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube"
)

func TestReplicasFollowTheRequestsInFlight(t *testing.T) {
	// Each step is: seconds since the start, requests, ready replicas, and the replicas that are then wanted.
	for name, c := range map[string]struct {
		least, start int
		steps        [][4]int
	}{
		"one request wakes it, twice":        {0, 0, [][4]int{{0, 0, 0, 0}, {1, 1, 0, 1}, {2, 1, 1, 1}, {61, 0, 1, 1}, {62, 0, 1, 0}, {63, 0, 0, 0}, {64, 1, 0, 1}}},
		"up at once, to the most":            {0, 1, [][4]int{{0, 10, 1, 1}, {1, 11, 1, 2}, {2, 500, 2, 3}}},
		"each replica goes after its time":   {0, 0, [][4]int{{0, 30, 0, 3}, {30, 5, 3, 3}, {60, 0, 3, 1}, {90, 0, 1, 0}}},
		"from three to zero after a restart": {0, 3, [][4]int{{0, 0, 3, 3}, {59, 0, 3, 3}, {60, 0, 3, 0}}},
		"never under the least":              {2, 0, [][4]int{{0, 0, 0, 2}, {600, 0, 2, 2}}},
		"a slow start is not cut short":      {0, 0, [][4]int{{0, 1, 0, 1}, {900, 0, 0, 1}, {901, 0, 1, 1}, {960, 0, 1, 0}}},
		"a start that never ends is":         {0, 0, [][4]int{{0, 1, 0, 1}, {1799, 0, 0, 1}, {1860, 0, 0, 0}}},
	} {
		model := kube.Model{
			Model:      contract.Model{MinReplicas: c.least, MaxReplicas: 3, TargetRequests: 10, IdleSeconds: 60},
			Deployment: &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(c.start))}},
		}
		var h history
		for _, step := range c.steps {
			model.Deployment.Status.ReadyReplicas = int32(step[2])
			wanted := h.replicasFor(model, step[1], time.Unix(int64(1000+step[0]), 0))
			assert.Equal(t, step[3], wanted, "%s, at %d s", name, step[0])
			*model.Deployment.Spec.Replicas = int32(wanted)
		}
	}
}
