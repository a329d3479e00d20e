// Package kubelet stands in for the kubelets of one cluster. It runs the containers of local pods as
// processes on this machine, from the pod's own spec, and serves the logs and ports of every pod.
package kubelet

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"gke-gpu-platform/sandbox/controlplane"
)

// Image is what this machine has in place of a container image.
type Image struct {
	Entrypoint []string
	Env        []string
	// Mounts are folders of this machine that the container must see, wherever they are.
	Mounts []Mount
	// WithoutIsolation, unless nil, adapts the process to a runtime that gives it no mounts, and only this address of the machine's.
	WithoutIsolation func(process *Process, ip, dir string) error
}

// Options is what a kubelet works with.
type Options struct {
	Plane   *controlplane.Plane
	Runtime Runtime
	// Pull returns the local counterpart of a local pod's image. It may take minutes.
	Pull func(ctx context.Context, pod *corev1.Pod, image string) (Image, error)
	// VolumeDir returns the folder that holds a persistent volume's files.
	VolumeDir func(*corev1.PersistentVolume) string
	// SimulatedNote, unless empty, is put in an event on each pod that is not local.
	SimulatedNote string
}

type kubelet struct {
	Options
	local  controlplane.LocalPods
	events record.EventRecorder
	pods   controlplane.Watched[*corev1.Pod]
	nodes  controlplane.Watched[*corev1.Node]
	port   int32

	mutex     sync.Mutex
	workers   map[types.UID]*podWorker
	announced map[types.UID]bool
	running   sync.WaitGroup
}

// Run works until ctx ends. It then kills its processes, as a machine that loses power would.
func Run(ctx context.Context, options Options) (err error) {
	k := &kubelet{Options: options, workers: map[types.UID]*podWorker{}, announced: map[types.UID]bool{}}
	if k.local, err = k.Plane.LocalPods(); err != nil {
		return err
	}
	core := k.Plane.Client.CoreV1()
	events := record.NewBroadcaster(record.WithContext(ctx))
	events.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: core.Events("")})
	k.events = events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "kubelet"})
	k.nodes = controlplane.Watch(ctx, core.RESTClient(), "nodes", &corev1.Node{})
	k.pods = controlplane.Watch(ctx, core.RESTClient(), "pods", &corev1.Pod{})
	if k.port, err = k.serve(ctx); err != nil {
		return err
	}
	if err := errors.Join(
		k.serveTunnel(ctx),
		k.nodes.Follow(func(node *corev1.Node) { k.nodeChanged(ctx, node) }, k.nodeGone),
		k.pods.Follow(func(pod *corev1.Pod) { k.podChanged(ctx, pod) }, k.podGone),
	); err != nil {
		return err
	}
	<-ctx.Done()
	k.mutex.Lock() // No worker starts from here on.
	defer k.mutex.Unlock()
	k.running.Wait()
	return nil
}

// nodeChanged tells the API server where to ask for the logs and ports of the node's pods.
func (k *kubelet) nodeChanged(ctx context.Context, node *corev1.Node) {
	if node.Status.DaemonEndpoints.KubeletEndpoint.Port == k.port {
		return
	}
	patch := fmt.Appendf(nil, `{"status":{"daemonEndpoints":{"kubeletEndpoint":{"Port":%d}}}}`, k.port)
	if _, err := k.Plane.Client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
		log.Print(err)
	}
	// The caches of pods and of nodes fill separately, so a pod may have been seen, and ignored, before its node.
	for _, pod := range k.pods.List() {
		if pod.Spec.NodeName == node.Name {
			k.podChanged(ctx, pod)
		}
	}
}

// nodeGone acts as a machine that vanishes: its processes get no warning, and nobody reports their end.
func (k *kubelet) nodeGone(node *corev1.Node) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	for _, worker := range k.workers {
		if worker.pod.Spec.NodeName == node.Name {
			if place, running := worker.runningAt(); running {
				_ = place.Unplug() // The pod may just have ended.
			}
			worker.kill()
		}
	}
}

func (k *kubelet) podChanged(ctx context.Context, pod *corev1.Pod) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if _, onNode := k.nodes.Get("", pod.Spec.NodeName); !onNode || ctx.Err() != nil {
		return
	}
	if !k.local.Has(pod) {
		if k.SimulatedNote != "" && !k.announced[pod.UID] {
			k.announced[pod.UID] = true
			k.events.Event(pod, corev1.EventTypeNormal, "Simulated", k.SimulatedNote)
		}
		return
	}
	worker := k.workers[pod.UID]
	if worker == nil {
		if isFinal(pod.Status.Phase) {
			return
		}
		worker = newPodWorker(ctx, k, pod)
		k.workers[pod.UID] = worker
		defer k.running.Go(worker.run)
	}
	worker.observe(pod)
}

func (k *kubelet) podGone(pod *corev1.Pod) {
	k.mutex.Lock()
	worker := k.workers[pod.UID]
	delete(k.workers, pod.UID)
	delete(k.announced, pod.UID)
	k.mutex.Unlock()
	if worker != nil {
		worker.kill()
		<-worker.ended
	}
	if err := os.RemoveAll(k.Plane.PodDir(pod)); err != nil {
		log.Print(err)
	}
}

func (k *kubelet) workerOf(pod *corev1.Pod) *podWorker {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	return k.workers[pod.UID]
}
