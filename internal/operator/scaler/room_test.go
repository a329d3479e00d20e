package scaler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
)

func amounts(gpus, memory int) corev1.ResourceList {
	return corev1.ResourceList{contract.GPUResource: *resource.NewQuantity(int64(gpus), ""), "memory": *resource.NewQuantity(int64(memory), "")}
}

func asking(gpus, memory int) *corev1.Pod {
	resources := corev1.ResourceRequirements{Requests: amounts(gpus, memory), Limits: amounts(gpus, memory)}
	return &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: resources}}}}
}

// The kinds that can resume come first, in the order in which they should go.
var kinds = []string{"low", "normal", "high", "replica", "notebook", "protected", "daemon", "model", "foreign"}

const resumable = 4

func occupantOf(kind string, created, gpus, memory int) occupant {
	o := occupant{pod: asking(gpus, memory), managed: kind != "foreign"}
	o.pod.ObjectMeta = metav1.ObjectMeta{Namespace: "team", Name: fmt.Sprint(kind, "-", created), GenerateName: kind, CreationTimestamp: metav1.Unix(int64(created), 0)}
	o.pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Controller: new(true)}}
	switch kind {
	case "low", "normal", "high":
		o.run = &v1.ModelTuning{ObjectMeta: o.pod.ObjectMeta, Spec: v1.Spec{Priority: kind}}
	case "notebook":
		o.pod.OwnerReferences = nil
	case "protected":
		o.pod.Annotations = map[string]string{safeToEvict: "false"}
	case "daemon":
		o.pod.OwnerReferences[0].Kind = "DaemonSet"
	case "model":
		o.pod.Spec.Priority = new(int32(contract.ServingPriority))
	}
	return o
}

func siteOf(gpus, memory int, occupants ...occupant) site {
	room := amounts(gpus, memory)
	room["pods"] = resource.MustParse("110")
	return site{&corev1.Node{Status: corev1.NodeStatus{Allocatable: room}}, occupants}
}

func namesOf(chosen []occupant) (names []string) {
	for _, o := range chosen {
		names = append(names, o.pod.Name)
	}
	return names
}

func TestAnOldLowRunGoesBeforeAYoungHighOne(t *testing.T) {
	sites := []site{siteOf(1, 9, occupantOf("high", 9, 1, 1)), siteOf(1, 9, occupantOf("low", 1, 1, 1)), siteOf(1, 9, occupantOf("low", 2, 1, 1))}
	assert.Equal(t, []string{"low-2"}, namesOf(victims(sites, asking(1, 1))))
}

func TestANotebookStaysUnlessItSaysThatItMayGo(t *testing.T) {
	notebook := occupantOf("notebook", 1, 1, 1)
	sites := []site{siteOf(2, 9, notebook, occupantOf("normal", 2, 1, 1))}
	assert.Empty(t, victims(sites, asking(2, 1)))
	assert.Equal(t, []string{"team/notebook-1"}, holders(sites))
	notebook.pod.Annotations = map[string]string{safeToEvict: "true"}
	assert.Equal(t, []string{"normal-2", "notebook-1"}, namesOf(victims(sites, asking(2, 1))))
}

// The test counts the room in plain numbers of its own, and tries every set of pods on every node.
func TestWhateverIsEvictedIsEnoughAndNeededAndCanResume(t *testing.T) {
	random, evictions := rand.New(rand.NewPCG(1, 2)), 0
	kindOf := func(o occupant) int { return slices.Index(kinds, o.pod.GenerateName) }
	for round := range 3000 {
		var sites []site
		for n := range 1 + random.IntN(3) {
			s, gpus, memory := siteOf(4, 16), 4, 16
			for i := range random.IntN(7) {
				takesGPUs, takesMemory := min(random.IntN(3), gpus), min(random.IntN(7), memory)
				gpus, memory = gpus-takesGPUs, memory-takesMemory
				s.occupants = append(s.occupants, occupantOf(kinds[random.IntN(len(kinds))], random.IntN(99)*100+n*10+i, takesGPUs, takesMemory))
			}
			if random.IntN(8) == 0 {
				s.node.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}}
			}
			sites = append(sites, s)
		}
		gpus, memory := 1+random.IntN(4), 1+random.IntN(16)
		fits := func(s site, goes func(occupant) bool) bool {
			freeGPUs, freeMemory := 4, 16
			for _, o := range s.occupants {
				if requests := o.pod.Spec.Containers[0].Resources.Requests; !goes(o) {
					freeGPUs, freeMemory = freeGPUs-int(requests.Name(contract.GPUResource, "").Value()), freeMemory-int(requests.Memory().Value())
				}
			}
			return s.node.Spec.Taints == nil && freeGPUs >= gpus && freeMemory >= memory
		}
		fitsWithoutKindsBelow := func(limit int) bool {
			return slices.ContainsFunc(sites, func(s site) bool { return fits(s, func(o occupant) bool { return kindOf(o) < limit }) })
		}

		chosen := victims(sites, asking(gpus, memory))
		require.Equal(t, fitsWithoutKindsBelow(resumable) && !fitsWithoutKindsBelow(0), len(chosen) > 0, "round %d: it evicts just when that helps", round)
		if len(chosen) == 0 {
			continue
		}
		evictions++
		home := sites[slices.IndexFunc(sites, func(s site) bool { return slices.Contains(s.occupants, chosen[0]) })]
		require.Subset(t, home.occupants, chosen, "round %d", round)
		require.True(t, fits(home, func(o occupant) bool { return slices.Contains(chosen, o) }), "round %d", round)
		for _, victim := range chosen {
			require.Less(t, kindOf(victim), resumable, "round %d", round)
			require.False(t, fits(home, func(o occupant) bool { return o != victim && slices.Contains(chosen, o) }), "round %d: %s is needless", round, victim.pod.Name)
			require.False(t, fitsWithoutKindsBelow(kindOf(victim)), "round %d: lower work could go in place of %s", round, victim.pod.Name)
		}
	}
	assert.Greater(t, evictions, 300)
}
