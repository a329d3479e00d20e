package simulator

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"gke-gpu-platform/sandbox/cloud"
)

func poolFrom(t *testing.T, text string) Pool {
	var props cloud.Props
	require.NoError(t, yaml.Unmarshal([]byte(text), &props))
	return PoolOf(props)
}

func l4Pool(t *testing.T, least, most int) Pool {
	return poolFrom(t, fmt.Sprintf(`
name: gpu
nodeLocations: [us-central1-a, us-central1-b, us-central1-c]
autoscaling: {totalMinNodeCount: %d, totalMaxNodeCount: %d}
nodeConfig:
  machineType: g2-standard-24
  guestAccelerators: [{type: nvidia-l4, count: 2}]
  taints: [{key: nvidia.com/gpu, value: present, effect: NO_SCHEDULE}]`, least, most))
}

func waitingPods(count int, gpus string) (pods []*corev1.Pod) {
	for range count {
		pods = append(pods, &corev1.Pod{
			Spec: corev1.PodSpec{
				Tolerations: []corev1.Toleration{{Key: string(GPU), Operator: corev1.TolerationOpExists}},
				Containers:  []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{GPU: resource.MustParse(gpus)}}}},
			},
			Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Reason: corev1.PodReasonUnschedulable}}},
		})
	}
	return pods
}

func decideOnce(pool Pool, nodes []*corev1.Node, pods []*corev1.Pod) decision {
	return new(autoscaler).decide(time.Now(), []Pool{pool}, cloud.Faults{}, nodes, pods)
}

func TestWaitingPodsArePackedOntoAsFewNodesAsTheyNeed(t *testing.T) {
	d := decideOnce(l4Pool(t, 0, 5), nil, waitingPods(3, "1"))
	require.Len(t, d.add, 2)
	assert.NotEqual(t, d.add[0].Labels[corev1.LabelTopologyZone], d.add[1].Labels[corev1.LabelTopologyZone])
}

func TestTheMaximumIsATotalOverZones(t *testing.T) {
	pods := waitingPods(3, "2")
	d := decideOnce(l4Pool(t, 0, 2), nil, pods)
	assert.Len(t, d.add, 2)
	assert.Equal(t, map[*corev1.Pod]refusal{pods[2]: {"NotTriggerScaleUp", "pod didn't trigger scale-up: gpu: max node group size reached"}}, d.stuck)
}

func TestAPoolDoesNotGrowToItsMinimumByItself(t *testing.T) {
	assert.Empty(t, decideOnce(l4Pool(t, 2, 4), nil, nil).add)
}

func TestAPodThatNoNodeWouldSuitAddsNone(t *testing.T) {
	pods := append(waitingPods(2, "1"), waitingPods(1, "3")...)
	pods[0].Spec.Tolerations = nil
	pods[1].Spec.NodeSelector = map[string]string{gke + "accelerator": "nvidia-tesla-a100"}
	d := decideOnce(l4Pool(t, 0, 5), nil, pods)
	assert.Empty(t, d.add)
	assert.Len(t, d.stuck, 3)
}

func TestANodeThatIsStartingIsNotAddedTwice(t *testing.T) {
	pool := l4Pool(t, 0, 5)
	node := pool.Node("us-central1-a")
	node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule})
	assert.Empty(t, decideOnce(pool, []*corev1.Node{node}, waitingPods(1, "2")).add)
}

func TestZonesAreTriedInTurnUntilOneHasStock(t *testing.T) {
	pool := l4Pool(t, 0, 2)
	pool.Zones = []string{"us-central1-a", "us-central1-b"}
	answers := func(faults cloud.Faults) (said []string) {
		a, pods := new(autoscaler), waitingPods(1, "1")
		for range 3 {
			d := a.decide(time.Now(), []Pool{pool}, faults, nil, pods)
			if len(d.add) > 0 {
				return append(said, d.add[0].Labels[corev1.LabelTopologyZone])
			}
			said = append(said, d.stuck[pods[0]].reason)
		}
		return said
	}
	assert.Equal(t, []string{"FailedScaleUp", "us-central1-b"}, answers(cloud.Faults{ZonesOutOfStock: pool.Zones[:1]}))
	assert.Equal(t, []string{"FailedScaleUp", "FailedScaleUp", "NotTriggerScaleUp"}, answers(cloud.Faults{PoolStaysEmpty: []string{"nvidia-l4"}}))
}

func TestEmptyNodesGoAfterAWhileDownToTheMinimum(t *testing.T) {
	for least, wantRemoved := range []int{2, 2, 1, 0} {
		pool, a, now := l4Pool(t, least, 3), new(autoscaler), time.Now()
		nodes := []*corev1.Node{pool.Node(pool.Zones[0]), pool.Node(pool.Zones[0]), pool.Node(pool.Zones[0])}
		pods := []*corev1.Pod{
			{Spec: corev1.PodSpec{NodeName: nodes[0].Name}, Status: corev1.PodStatus{Phase: corev1.PodRunning}},
			{Spec: corev1.PodSpec{NodeName: nodes[1].Name}, Status: corev1.PodStatus{Phase: corev1.PodSucceeded}},
		}
		assert.Empty(t, a.decide(now, []Pool{pool}, cloud.Faults{}, nodes, pods).remove)
		removed := a.decide(now.Add(defaultIdle), []Pool{pool}, cloud.Faults{}, nodes, pods).remove
		assert.Len(t, removed, wantRemoved, "with a minimum of %d", least)
		assert.NotContains(t, removed, nodes[0])
	}
}

func TestADeletedPoolsNodesGoAndOtherNodesStay(t *testing.T) {
	ours := l4Pool(t, 1, 1).Node("us-central1-a")
	d := new(autoscaler).decide(time.Now(), nil, cloud.Faults{}, []*corev1.Node{ours, {}}, nil)
	assert.Equal(t, []*corev1.Node{ours}, d.remove)
}

func TestAnEditedPoolsNodesAreRecreated(t *testing.T) {
	pool := l4Pool(t, 1, 1)
	old := pool.Node("us-central1-a")
	pool.config["machineType"] = "g2-standard-48"
	d := decideOnce(pool, []*corev1.Node{old}, nil)
	assert.Equal(t, []*corev1.Node{old}, d.remove)
	require.Len(t, d.add, 1)
	assert.Equal(t, "g2-standard-48", d.add[0].Labels[corev1.LabelInstanceTypeStable])
}

func TestAPlannedNodeHasOnlyWhatGKEsPodsLeave(t *testing.T) {
	pool := l4Pool(t, 0, 1)
	pool.config["machineType"] = "g2-standard-4"
	// 3420m is what the first release asked for its LLM and the sidecar.
	for cpu, lacks := range map[string]string{"3171m": "", "3172m": "gpu: Insufficient cpu", "3420m": "gpu: Insufficient cpu"} {
		pods := waitingPods(1, "1")
		pods[0].Spec.Containers[0].Resources.Requests[corev1.ResourceCPU] = resource.MustParse(cpu)
		d := decideOnce(pool, nil, pods)
		assert.Equal(t, lacks == "", len(d.add) == 1, cpu)
		assert.Contains(t, d.stuck[pods[0]].message, lacks, cpu)
	}
}

func TestAPoolThatIsBeingMadeDoesNotGrow(t *testing.T) {
	pool := l4Pool(t, 0, 2)
	pool.Status = cloud.Provisioning
	assert.Empty(t, decideOnce(pool, nil, waitingPods(1, "1")).add)
}
