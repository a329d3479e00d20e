package run

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	v1 "gke-gpu-platform/api/v1"
)

func TestRunsThatStartTogetherSendTheTrainerOnce(t *testing.T) {
	r := newRig(t, v1.Spec{})
	var sent atomic.Int32
	r.client = interceptor.NewClient(r.api, interceptor.Funcs{
		Create: func(context.Context, client.WithWatch, client.Object, ...client.CreateOption) error {
			sent.Add(1)
			time.Sleep(50 * time.Millisecond)
			return nil
		},
	})
	var workers sync.WaitGroup
	for range 8 {
		worker := &runReconciler{reconciler: r.reconciler, run: r.run(), now: r.time.Now()}
		workers.Go(func() { assert.NoError(t, worker.createTrainer(t.Context())) })
	}
	workers.Wait()
	assert.EqualValues(t, 1, sent.Load())
}
