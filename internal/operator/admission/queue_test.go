package admission

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube"
)

// world has namespaces a and b with one quota each, and pools gpu and other of 2 nodes of 4.
type world struct {
	Cluster
	Queue
}

func newWorld(quota int64) *world {
	w := &world{}
	w.Now, w.Options = time.Unix(1000, 0), BuiltIn{}.Options()
	w.Platform = &contract.Platform{Pools: map[string]contract.Pool{}, Namespaces: map[string]contract.Namespace{"a": {}, "b": {}}}
	for _, name := range []string{"gpu", "other"} {
		w.Platform.Pools[name] = contract.Pool{UnitsPerNode: 4, MaxUnitsPerPod: 4, MaxNodes: 2, NodeSelector: map[string]string{"pool": name}}
	}
	for name := range w.Platform.Namespaces {
		w.Quotas = append(w.Quotas, corev1.ResourceQuota{
			ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: contract.QuotaName},
			Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"requests.nvidia.com/gpu": *resource.NewQuantity(quota, "")}},
		})
	}
	return w
}

// add makes the youngest run. The pointer is good until the next add.
func (w *world) add(name string, nodes, gpus int32) *v1.ModelTuning {
	w.Runs = append(w.Runs, v1.ModelTuning{
		ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: name, UID: types.UID(name), CreationTimestamp: metav1.Unix(int64(len(w.Runs)), 0)},
		Spec:       v1.Spec{Pool: "gpu", Nodes: nodes, GPUs: gpus},
	})
	return &w.Runs[len(w.Runs)-1]
}

func (w *world) addPod(gpus int64) *corev1.Pod {
	limits := corev1.ResourceList{contract.GPUResource: *resource.NewQuantity(gpus, "")}
	w.Pods = append(w.Pods, corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "pod"},
		Spec:       corev1.PodSpec{NodeSelector: map[string]string{"pool": "gpu"}, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: limits}}}},
	})
	return &w.Pods[len(w.Pods)-1]
}

func (w *world) reserve(gpus int) {
	pool := w.Platform.Pools["gpu"]
	pool.ReservedGPUs = gpus
	w.Platform.Pools["gpu"], w.Platform.Namespaces["a"] = pool, contract.Namespace{ReservedGPUs: gpus}
	w.Platform.ReplicaGPUs = map[string][]int{"gpu": slices.Repeat([]int{1}, gpus)}
}

func (w *world) reserveReplicas(first, second int) {
	w.reserve(first + second)
	w.Platform.ReplicaGPUs = map[string][]int{"gpu": {first, second}}
}

const (
	goes, none        = "admitted", "no verdict"
	held              = "Suspended "
	forQuota, forPool = "Queued WaitingForQuota", "Queued WaitingForPool"
)

func (w *world) plan() (verdicts []string) {
	w.Plan(w.Cluster)
	for i := range w.Runs {
		switch verdict, judged := w.Verdict(&w.Runs[i]); {
		case !judged:
			verdicts = append(verdicts, none)
		case verdict == admitted:
			verdicts = append(verdicts, goes)
		default:
			verdicts = append(verdicts, string(verdict.State)+" "+verdict.Reason)
		}
	}
	return verdicts
}

func TestWhoMayStart(t *testing.T) {
	for name, c := range map[string]struct {
		quota   int64
		arrange func(w *world)
		want    []string
	}{
		"a small run does not pass a large one": {4, func(w *world) { w.add("z", 1, 2); w.add("y", 1, 4); w.add("x", 1, 1) }, []string{goes, forQuota, forQuota}},
		"a CPU run does not queue":              {1, func(w *world) { w.add("z", 1, 1); w.add("y", 1, 1); w.add("x", 1, 0) }, []string{goes, forQuota, goes}},
		"one team's quota holds up no other":    {1, func(w *world) { w.add("z", 1, 1); w.add("y", 1, 1); w.add("x", 1, 1).Namespace = "b" }, []string{goes, forQuota, goes}},
		"teams share a pool":                    {8, func(w *world) { w.add("z", 2, 4); w.add("y", 1, 1).Namespace = "b" }, []string{goes, forPool}},
		"GPUs left on two nodes don't add up":   {99, func(w *world) { w.add("z", 2, 3); w.add("y", 1, 2); w.add("x", 1, 1) }, []string{goes, forPool, forPool}},
		"a run that waits for its pool keeps its share of the quota": {13, func(w *world) {
			w.add("z", 2, 4)
			w.add("y", 1, 4)
			w.add("x", 1, 1).Spec.Pool = "other"
			w.add("w", 1, 1).Spec.Pool = "other"
		}, []string{goes, forPool, goes, forQuota}},
		"a pool of unknown size has room":                    {99, func(w *world) { w.Platform.Pools["gpu"] = contract.Pool{}; w.add("z", 9, 9) }, []string{goes}},
		"without a quota the pool limits":                    {0, func(w *world) { w.Quotas = nil; w.add("z", 2, 4); w.add("y", 1, 1) }, []string{goes, forPool}},
		"a suspended run holds up no one":                    {1, func(w *world) { w.add("z", 1, 1).Spec.Suspend = true; w.add("y", 1, 1) }, []string{held, goes}},
		"a run with a Job holds its GPUs before it has pods": {1, func(w *world) { w.add("z", 1, 1); w.add("y", 1, 1).Status.Job = "y-1" }, []string{forQuota, none}},
		"a run's pods are not counted twice": {2, func(w *world) {
			w.add("z", 1, 1).Status.Job = "z-1"
			w.addPod(1).Labels = map[string]string{contract.RunLabel: "z"}
			w.add("y", 1, 1)
		}, []string{none, goes}},
		"a stopping pod still counts":               {1, func(w *world) { w.addPod(1).DeletionTimestamp = new(metav1.Unix(1001, 0)); w.add("z", 1, 1) }, []string{forQuota}},
		"a pod on a lost node does not":             {1, func(w *world) { w.addPod(1).DeletionTimestamp = new(metav1.Unix(900, 0)); w.add("z", 1, 1) }, []string{goes}},
		"nor does a finished pod":                   {1, func(w *world) { w.addPod(1).Status.Phase = corev1.PodSucceeded; w.add("z", 1, 1) }, []string{goes}},
		"a Deployment between pods keeps its quota": {2, func(w *world) { w.reserve(1); w.add("z", 1, 1); w.add("y", 1, 1) }, []string{goes, forQuota}},
		"and its place in the pool":                 {99, func(w *world) { w.reserve(1); w.add("z", 1, 4); w.add("y", 1, 4) }, []string{goes, forPool}},
		"a Deployment's pod is not counted twice": {8, func(w *world) {
			w.reserve(4)
			w.addPod(4).Labels = map[string]string{contract.ReservedLabel: "true"}
			w.add("z", 1, 4)
		}, []string{goes}},
		"a run that only Deployments block waits aside": {99, func(w *world) { w.reserve(1); w.add("z", 2, 4); w.add("y", 1, 1) }, []string{"Queued ReservedByDeployments", goes}},
		"a new run that can never fit fails":            {2, func(w *world) { w.add("z", 1, 3); w.add("y", 1, 1) }, []string{"Failed ExceedsQuota", goes}},
		"one with checkpoints waits aside":              {2, func(w *world) { w.add("z", 1, 3).Status.Attempts = 1; w.add("y", 1, 1) }, []string{"Queued ExceedsQuota", goes}},
		"so does one that fitted once":                  {0, func(w *world) { w.add("z", 1, 1).Status.Fitted = true }, []string{"Queued ExceedsQuota"}},
		"and one that an earlier version queued, whose pool is renamed": {1, func(w *world) {
			w.add("z", 1, 1).Status.State = v1.Queued
			delete(w.Platform.Pools, "gpu")
		}, []string{"Queued UnknownPool"}},
		"a suspended run is not told that it fits if it does not": {1, func(w *world) { w.add("z", 1, 2).Spec.Suspend = true }, []string{none}},
		"a run whose start timed out lets younger ones pass": {1, func(w *world) {
			w.add("z", 1, 1).Status.NextAttemptTime = new(metav1.Unix(2000, 0))
			w.add("y", 1, 1)
		}, []string{none, goes}},
		"replicas are packed whole": {99, func(w *world) { w.reserveReplicas(3, 3); w.add("z", 1, 2); w.add("y", 1, 1) }, []string{"Queued ReservedByDeployments", goes}},
		"an absent replica keeps its room on one node": {99, func(w *world) {
			w.reserveReplicas(2, 3)
			w.addPod(3).Labels = map[string]string{contract.ReservedLabel: "true"}
			w.add("z", 1, 2)
			w.add("y", 1, 1)
			w.add("x", 1, 1)
		}, []string{goes, goes, forPool}},
		"a pod counts against the pool of its node": {99, func(w *world) {
			w.Nodes = []metav1.PartialObjectMetadata{{ObjectMeta: metav1.ObjectMeta{Name: "node", Labels: map[string]string{"pool": "other", "zone": "b"}}}}
			pod := w.addPod(1)
			pod.Spec.NodeSelector, pod.Spec.NodeName = map[string]string{"zone": "b"}, "node"
			w.add("z", 2, 4)
			w.add("y", 2, 4).Spec.Pool = "other"
		}, []string{goes, forPool}},
	} {
		w := newWorld(c.quota)
		c.arrange(w)
		assert.Equal(t, c.want, w.plan(), name)
	}
}

func TestAdmissionStandsWhileTheCacheLags(t *testing.T) {
	w := newWorld(1)
	w.add("older", 1, 1).Spec.Suspend = true
	w.add("younger", 1, 1)
	assert.Equal(t, []string{held, goes}, w.plan())
	w.Runs[0].Spec.Suspend = false
	assert.Equal(t, []string{forQuota, goes}, w.plan(), "the younger run's Job may exist already")

	w.Runs[1].Status.Attempts = 1
	_, judged := w.Verdict(&w.Runs[1])
	assert.False(t, judged, "one admission must not start two attempts")
	assert.Equal(t, []string{goes, forQuota}, w.plan())
}

func TestRunThatEndsWakesOnlyTheFrontOfALongQueue(t *testing.T) {
	w := newWorld(1)
	for i := range 1000 {
		w.add(fmt.Sprint(i), 1, 1)
	}
	assert.Len(t, w.Plan(w.Cluster), 1000)
	slices.Reverse(w.Runs)
	assert.Empty(t, w.Plan(w.Cluster))
	w.Runs[999].Status.State = v1.Succeeded
	assert.Len(t, w.Plan(w.Cluster), frontOfList+1)
}

func TestOtherTeamsRunsAreNotNamed(t *testing.T) {
	w := newWorld(8)
	w.add("secret", 1, 4).Namespace = "b"
	w.add("ours", 1, 3)
	run := w.add("waiting", 1, 2)
	w.Plan(w.Cluster)
	verdict, _ := w.Verdict(run)
	assert.Equal(t, "Needs 2 GPUs; pool gpu has 8, held by other namespaces (4), ours (3).", verdict.Message)
}

func TestSidecarsAddToAPodsGPUs(t *testing.T) {
	with := func(gpus int64, policy *corev1.ContainerRestartPolicy) corev1.Container {
		limits := corev1.ResourceList{contract.GPUResource: *resource.NewQuantity(gpus, "")}
		return corev1.Container{RestartPolicy: policy, Resources: corev1.ResourceRequirements{Limits: limits}}
	}
	sidecar := with(1, new(corev1.ContainerRestartPolicyAlways))
	for want, init := range map[int][]corev1.Container{
		2: {with(1, nil)},
		3: {sidecar},
		4: {with(4, nil), sidecar},
		5: {sidecar, with(4, nil)},
	} {
		assert.Equal(t, want, kube.GPUsOf(&corev1.Pod{Spec: corev1.PodSpec{InitContainers: init, Containers: []corev1.Container{with(2, nil)}}}))
	}
}

func TestRunsOfOneSecondGoInTheOrderThatTheirStatusKeeps(t *testing.T) {
	w := newWorld(2)
	for i, name := range []string{"preempted", "c", "b", "a"} {
		run := w.add(name, 1, 1)
		run.CreationTimestamp, run.ResourceVersion, run.Status.QueueOrder = metav1.Unix(0, 0), fmt.Sprint(900-i), int64(100+i)
	}
	assert.Equal(t, []string{goes, goes, forQuota, forQuota}, w.plan())
}
