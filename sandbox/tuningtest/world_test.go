//go:build e2e || bench

package tuningtest

import (
	"context"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/toolchain"
)

// Generous, since it only passes when a test fails or the machine is very busy.
const patience = 2 * time.Minute

type object = map[string]any

// size is what a test's stack has.
type size struct {
	quota, reserved       int
	maxNodes, gpusPerNode int
	noNodes, unshared     bool
	// Pods start and succeed by themselves, as in the sandbox. Otherwise the test is their kubelet.
	automatic bool
}

// world is a namespace and a pool as the stack makes them, and an operator that is told of them.
type world struct {
	t         *testing.T
	plane     *controlplane.Plane
	core      corev1client.CoreV1Interface
	namespace string
	platform  object
	pool      object // platform's pool gpu
	operator  *operator

	// Deleting a thousand runs outlasts the API server's timeout, and a benchmark's control plane is stopped anyway.
	tooLargeToClear bool
}

var worlds atomic.Int32

func newWorld(t *testing.T, s size) *world {
	t.Parallel()
	w := worldOn(t, borrowPlane(t), s)
	w.startOperator()
	return w
}

func worldOn(t *testing.T, plane *controlplane.Plane, s size) *world {
	w := &world{t: t, plane: plane, core: plane.Client.CoreV1(), namespace: fmt.Sprintf("team-%d", worlds.Add(1))}
	require.NoError(t, readJSON("internal/contract/testdata/platform.json", &w.platform))
	w.pool = w.platform["pools"].(object)["gpu"].(object)
	for key, value := range (object{
		"nodeSelector": map[string]string{"pool": w.namespace}, "reservedGpus": s.reserved, "maxNodes": s.maxNodes,
		"unitsPerNode": s.gpusPerNode, "maxUnitsPerPod": s.gpusPerNode, "milliCPU": 4000 * s.gpusPerNode, "memoryMiB": 16384 * s.gpusPerNode,
	}) {
		w.pool[key] = value
	}
	w.platform["namespaces"], w.platform["mainNamespace"] = object{}, w.namespace
	w.platform["replicaGpus"] = object{"gpu": slices.Repeat([]int{1}, s.reserved)}
	for _, key := range []string{"gateway", "apps", "nodeHourly"} {
		delete(w.platform, key)
	}
	t.Cleanup(w.clear)
	w.makeNamespace(s)
	for i := 0; i < s.maxNodes && !s.noNodes; i++ {
		w.addNode(s.gpusPerNode)
	}
	w.systemNode()
	w.eventually("the nodes are ready", func() bool {
		nodes, err := w.core.Nodes().List(t.Context(), metav1.ListOptions{})
		return err == nil && !slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool { return len(node.Spec.Taints) > 0 })
	})
	return w
}

func (w *world) makeNamespace(s size) {
	w.platform["namespaces"].(object)[w.namespace] = object{"serviceAccount": "workload", "reservedGpus": s.reserved}
	must(w.t)(w.core.Namespaces().Create(w.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: w.namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "baseline", "myorg.example.com/tenant": "true"},
	}}, create))
	grant(w.t, w.plane, w.namespace, slices.Concat(rules.Namespace, rules.Main))
	for _, name := range []string{"workload", "default"} {
		w.kubectl("{apiVersion: v1, kind: ServiceAccount, metadata: {name: "+name+"}}", "apply", "--server-side", "--validate=false", "-f-")
	}
	w.addVolume(s.unshared)
	w.setQuota(s.quota)
	if !s.automatic {
		require.NoError(w.t, w.plane.AnnotateNewPods(w.t.Context(), w.namespace, controlplane.Manual, "true"))
	}
}

func (w *world) clear() {
	if w.tooLargeToClear {
		return
	}
	ctx := context.Background()
	assert.NoError(w.t, w.api().Delete().AbsPath(w.runsPath()).Do(ctx).Error())
	assert.NoError(w.t, w.core.Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
}

func (w *world) addNode(gpus int) {
	room := corev1.ResourceList{"pods": count(110), "cpu": count(4 * gpus), "memory": count(gpus << 34), "nvidia.com/gpu": count(gpus)}
	labels := map[string]string{corev1.LabelTopologyZone: "us-central1-a"}
	maps.Copy(labels, w.pool["nodeSelector"].(map[string]string))
	must(w.t)(w.core.Nodes().Create(w.t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{GenerateName: w.namespace + "-", Labels: labels},
		Status:     corev1.NodeStatus{Capacity: room, Allocatable: room},
	}, create))
}

func (w *world) addVolume(unshared bool) {
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	if unshared {
		modes[0] = corev1.ReadWriteOnce
	}
	storage := corev1.ResourceList{"storage": count(1 << 30)}
	must(w.t)(w.core.PersistentVolumes().Create(w.t.Context(), &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: w.namespace},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes: modes, Capacity: storage,
			PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/simulated"}},
		},
	}, create))
	must(w.t)(w.core.PersistentVolumeClaims(w.namespace).Create(w.t.Context(), &corev1.PersistentVolumeClaim{
		// The binder would take up to 15 seconds to say this.
		ObjectMeta: metav1.ObjectMeta{Name: "models", Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"}},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: modes, VolumeName: w.namespace, Resources: corev1.VolumeResourceRequirements{Requests: storage},
		},
	}, create))
}

func (w *world) setQuota(gpus int) {
	w.kubectl(fmt.Sprintf("{apiVersion: v1, kind: ResourceQuota, metadata: {name: gpu-quota}, spec: {hard: {requests.nvidia.com/gpu: %d}}}", gpus),
		"apply", "--server-side", "--validate=false", "-f-")
	w.eventually("the quota is in force", func() bool {
		quota, err := w.core.ResourceQuotas(w.namespace).Get(w.t.Context(), "gpu-quota", metav1.GetOptions{})
		return err == nil && len(quota.Status.Used) > 0 && quota.Status.Hard.Name("requests.nvidia.com/gpu", "").Equal(count(gpus))
	})
}

func (w *world) eventually(what string, holds func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			state, _ := kubectl(w.plane, "", "get", "mt,jobs,pods,events", "-owide", "-n", w.namespace)
			require.FailNow(w.t, "timed out waiting until "+what, state)
		}
	}
}

func (w *world) kubectl(stdin string, args ...string) string {
	w.t.Helper()
	output, err := kubectl(w.plane, stdin, append(args, "-n", w.namespace)...)
	require.NoError(w.t, err, output)
	return output
}

func kubectl(plane *controlplane.Plane, stdin string, args ...string) (string, error) {
	cmd := exec.Command(toolchain.Kubernetes.Path("kubectl"), args...)
	cmd.Env = []string{"KUBECONFIG=" + plane.Kubeconfig, "HOME=" + filepath.Dir(plane.Kubeconfig)}
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func count(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }
