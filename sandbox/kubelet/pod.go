package kubelet

import (
	"context"
	"os"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// podWorker takes one pod from its volumes to its final status.
type podWorker struct {
	*kubelet
	pod    *corev1.Pod // as it was first seen
	status *podStatus

	// stopping is cancelled when the pod is asked to stop, killed when its grace period is over,
	// and alive when the pod or its node is gone. Cancelling one also cancels those listed before it.
	stopping, killed, alive context.Context
	stop, endGrace, kill    context.CancelFunc
	graceStarted            sync.Once
	ended                   chan struct{}

	// These two are set before the status gets an IP address. Other goroutines may read them only after that.
	place   Place
	volumes map[string]Mount
}

func newPodWorker(ctx context.Context, k *kubelet, pod *corev1.Pod) *podWorker {
	w := &podWorker{kubelet: k, pod: pod, status: newPodStatus(pod), ended: make(chan struct{})}
	w.alive, w.kill = context.WithCancel(ctx)
	w.killed, w.endGrace = context.WithCancel(w.alive)
	w.stopping, w.stop = context.WithCancel(w.killed)
	return w
}

// observe takes in the pod as the API server has it now.
func (w *podWorker) observe(pod *corev1.Pod) {
	w.status.correctReadiness(pod)
	if pod.DeletionTimestamp != nil {
		w.graceStarted.Do(func() {
			w.stop()
			time.AfterFunc(time.Duration(*pod.DeletionGracePeriodSeconds)*time.Second, w.endGrace)
		})
	}
}

func (w *podWorker) run() {
	defer close(w.ended)
	var reporter sync.WaitGroup
	defer reporter.Wait()
	reporter.Go(func() { w.status.report(w.alive, w.Plane.Client) })

	succeeded := w.prepare() && w.runContainers()
	if w.place != nil {
		_ = w.place.Close() // Its processes have ended.
	}
	// KWOK removes a deleted pod once it has a final phase.
	w.status.finish(succeeded)
}

// runningAt returns the pod's place while the pod runs. It is safe to call from any goroutine.
func (w *podWorker) runningAt() (place Place, running bool) {
	if status := w.status.snapshot(); status.Phase != corev1.PodRunning || status.PodIP == "" {
		return nil, false
	}
	return w.place, true
}

// prepare makes the pod's volumes and network. It reports false if the pod is stopped first.
func (w *podWorker) prepare() bool {
	prepared := w.retry("FailedMount", func() (err error) {
		if err := os.MkdirAll(w.Plane.PodDir(w.pod), 0o700); err != nil {
			return err
		}
		w.volumes, err = w.makeVolumes(w.stopping)
		return err
	}) && w.retry("FailedCreatePodSandBox", func() (err error) {
		w.place, err = w.Runtime.Place(w.pod, w.Plane.PodDir(w.pod))
		return err
	})
	if prepared {
		w.status.setIP(w.place.IP())
		go w.refreshSecrets(w.stopping)
	}
	return prepared
}

// retry repeats a step until it works, with an event for each failure. It reports false if the pod is stopped first.
func (w *podWorker) retry(reason string, step func() error) bool {
	for delay := time.Second; w.stopping.Err() == nil; delay = min(2*delay, time.Minute) {
		err := step()
		if err == nil {
			return true
		}
		w.events.Event(w.pod, corev1.EventTypeWarning, reason, err.Error())
		sleep(w.stopping, delay)
	}
	return false
}

// runContainers reports whether every container ended with exit code 0.
func (w *podWorker) runContainers() bool {
	sidecarsStopping, stopSidecars := context.WithCancel(w.killed)
	var sidecars sync.WaitGroup
	defer sidecars.Wait()
	defer stopSidecars()

	initPolicy := corev1.RestartPolicyOnFailure
	if w.pod.Spec.RestartPolicy == corev1.RestartPolicyNever {
		initPolicy = corev1.RestartPolicyNever
	}
	for _, spec := range w.pod.Spec.InitContainers {
		c := &container{podWorker: w, spec: spec}
		switch isSidecar := spec.RestartPolicy != nil; {
		case !slices.Contains(w.local.Images, spec.Image):
			c.simulate(isSidecar)
		case isSidecar:
			sidecars.Go(func() { c.keepRunning(sidecarsStopping, corev1.RestartPolicyAlways) })
		case !c.keepRunning(w.stopping, initPolicy):
			return false
		}
	}
	w.status.setInitialized()

	results := make([]bool, len(w.pod.Spec.Containers))
	var containers sync.WaitGroup
	for i, spec := range w.pod.Spec.Containers {
		containers.Go(func() {
			results[i] = (&container{podWorker: w, spec: spec}).keepRunning(w.stopping, w.pod.Spec.RestartPolicy)
		})
	}
	containers.Wait()
	return !slices.Contains(results, false)
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}
