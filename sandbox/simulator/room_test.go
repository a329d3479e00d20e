//go:build e2e

package simulator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

type amount struct{ MilliCPU, MemoryMiB int64 }

// use is one pod of ours on one kind of pool, as the program or the operator sizes it.
type use struct {
	Config, Annotations    map[string]string
	User, Refusal          string
	Warnings               []string
	GPUs, Units, Footprint int64
	DiskGB                 int
	Mounts                 bool
	Usable, Sidecar        amount
	Request, Limit         amount
}

func (u use) node(t *testing.T) *corev1.Node {
	return poolFrom(t, fmt.Sprintf(`{name: gpu, nodeConfig: {machineType: %s, diskSizeGb: %d, gcfsConfig: {enabled: true}, guestAccelerators: [
		{type: %s, count: %s, gpuPartitionSize: %q, gpuSharingConfig: {maxSharedClientsPerGpu: %s}}]}}`,
		u.Config["machineType"], u.DiskGB, u.Config["gpuType"], u.Config["gpuCount"], u.Config["migPartition"], cmp.Or(u.Config["timeSharing"], "0"),
	)).Node("zone")
}

// takes is what the pod and its sidecar take from a node.
func (u use) takes(request amount) corev1.ResourceList {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: make([]corev1.Container, 2)}}
	pod.Spec.Containers[0].Resources.Requests = amounts(request.MilliCPU, request.MemoryMiB, 0)
	pod.Spec.Containers[0].Resources.Requests[GPU] = *resource.NewQuantity(u.GPUs, resource.DecimalSI)
	if u.Mounts {
		pod.Spec.Containers[1].Resources.Requests = u.sidecar()
	}
	return requestsOf(pod)
}

func (u use) sidecar() corev1.ResourceList {
	requests := corev1.ResourceList{}
	for _, name := range []string{"cpu", "memory", "ephemeral-storage"} {
		requests[corev1.ResourceName(name)] = resource.MustParse(u.Annotations["gke-gcsfuse/"+name+"-request"])
	}
	return requests
}

func half(requests corev1.ResourceList) corev1.ResourceList {
	halved := corev1.ResourceList{}
	for name, quantity := range requests {
		halved[name] = *resource.NewMilliQuantity((quantity.MilliValue()+1)/2, quantity.Format)
	}
	return halved
}

// grownSpace is a node whose DaemonSets have grown by half.
func grownSpace(node *corev1.Node) *nodeSpace {
	b := newNodeSpace(node)
	for _, pod := range daemonsOf(node) {
		b.take(half(requestsOf(pod)))
	}
	return b
}

func TestEveryPodFitsEveryMachineWhenGKEsPodsGrowByHalf(t *testing.T) {
	var turnedAway []string
	anyPod, fitted := &corev1.Pod{}, 0
	for _, u := range everyUse(t) {
		name := fmt.Sprintf("%s with %d of %v", u.User, u.GPUs, u.Config)
		if strings.Contains(u.Refusal, "has a fraction of a GPU") {
			continue
		}
		if strings.Contains(u.Refusal+fmt.Sprint(u.Warnings), " for pods, but ") {
			turnedAway = append(turnedAway, u.Config["machineType"])
			continue
		}
		require.Empty(t, u.Refusal, name)
		node := u.node(t)
		require.Equal(t, u.Units, node.Status.Allocatable.Name(GPU, "").Value(), name)

		alone := grownSpace(node)
		if u.Mounts {
			alone.take(half(u.sidecar()))
		}
		require.Empty(t, alone.whyNoFit(anyPod, u.takes(u.Request)), name)
		require.Less(t, u.Request.MilliCPU, u.Limit.MilliCPU, name)
		require.Less(t, u.Request.MemoryMiB, u.Limit.MemoryMiB, name)
		require.Less(t, u.Limit.MemoryMiB<<20, node.Status.Allocatable.Memory().Value(), name)

		// The plan counts on a node's usable amounts being there in full, and the first release's operator requests them.
		full := amounts(u.Usable.MilliCPU, u.Usable.MemoryMiB, 0)
		delete(full, corev1.ResourcePods)
		require.Empty(t, grownSpace(node).whyNoFit(anyPod, full), name)
		if u.User == "tuning" {
			admitted := u.Units / u.Footprint
			require.LessOrEqual(t, admitted*(u.Request.MilliCPU+u.Sidecar.MilliCPU), u.Usable.MilliCPU, name)
			require.LessOrEqual(t, admitted*(u.Request.MemoryMiB+u.Sidecar.MemoryMiB), u.Usable.MemoryMiB, name)
			require.Less(t, admitted*(u.Limit.MemoryMiB+u.Sidecar.MemoryMiB)<<20, node.Status.Allocatable.Memory().Value(), name)
		}
		fitted++
	}
	t.Log(fitted, "pods fit")
	assert.Greater(t, fitted, 2000)
	slices.Sort(turnedAway)
	assert.Equal(t, []string{"n1-highcpu-2", "n1-highcpu-4", "n1-highcpu-8", "n1-standard-1", "n1-standard-2"}, slices.Compact(turnedAway),
		"the machines that the preview calls too small for some pod")
}

func TestTheFirstReleasesDefaultLLMDoesNotFit(t *testing.T) {
	u := use{
		Config: map[string]string{"machineType": "g2-standard-4", "gpuType": "nvidia-l4", "gpuCount": "1"}, GPUs: 1, DiskGB: 125, Mounts: true,
		Annotations: map[string]string{"gke-gcsfuse/cpu-request": "250m", "gke-gcsfuse/memory-request": "256Mi", "gke-gcsfuse/ephemeral-storage-request": "5Gi"},
	}
	assert.Equal(t, "Insufficient cpu, Insufficient memory", newNodeSpace(u.node(t)).whyNoFit(&corev1.Pod{}, u.takes(amount{3170, 11743})))
}
