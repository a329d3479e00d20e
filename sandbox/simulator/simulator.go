// Package simulator stands in for what surrounds a cluster's control plane: GKE's autoscaler,
// load balancers and volumes, and the node on which the operator would run.
package simulator

import (
	"context"
	"errors"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/workspace"
)

const interval = 300 * time.Millisecond

type simulator struct {
	cloud      cloud.Cloud
	clusterID  string
	client     kubernetes.Interface
	events     record.EventRecorder
	autoscaler autoscaler
	reported   map[types.UID]string
}

// Run simulates the surroundings of the running cluster with this id, until ctx ends.
func Run(ctx context.Context, w workspace.Workspace, clusterID string) error {
	plane := controlplane.At(w.ClusterDir(clusterID))
	if err := plane.Connect(); err != nil {
		return err
	}
	events := record.NewBroadcaster(record.WithContext(ctx))
	events.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: plane.Client.CoreV1().Events("")})
	s := &simulator{
		cloud: w.Cloud(), clusterID: clusterID, client: plane.Client,
		events: events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "cluster-autoscaler"}),
	}
	operator := &operatorRunner{workspace: w, dir: w.ClusterDir(clusterID), plane: plane}
	pods := watch(ctx, s.client, "pods", &corev1.Pod{})
	services := watch(ctx, s.client, "services", &corev1.Service{})
	claims := watch(ctx, s.client, "persistentvolumeclaims", &corev1.PersistentVolumeClaim{})
	go every(ctx, func() error { return operator.follow(ctx, pods()) })
	every(ctx, func() error {
		return errors.Join(s.scale(ctx, pods()), s.assignAddresses(ctx, services()), s.provisionVolumes(ctx, claims()))
	})
	return nil
}

// every logs an error and goes on: the API server may be down, and the next round tries again.
func every(ctx context.Context, step func() error) {
	for ; ctx.Err() == nil; time.Sleep(interval) {
		if err := step(); err != nil {
			log.Print(err)
			time.Sleep(time.Second)
		}
	}
}

// watch returns a function that lists a resource from a cache.
func watch[T runtime.Object](ctx context.Context, client kubernetes.Interface, resource string, kind T) func() []T {
	source := cache.NewListWatchFromClient(client.CoreV1().RESTClient(), resource, metav1.NamespaceAll, fields.Everything())
	informer := cache.NewSharedInformer(source, kind, 0)
	go informer.RunWithContext(ctx)
	cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	return func() (objects []T) {
		for _, object := range informer.GetStore().List() {
			objects = append(objects, object.(T))
		}
		return objects
	}
}
