//go:build e2e

package tuningtest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gke-gpu-platform/sandbox/controlplane"
)

// witness sees every change to the pods and the runs, in the order in which the API server made them.
type witness struct {
	sync.Mutex
	gpus map[string]map[string]int // by namespace and pod
	peak map[string]int
	ends map[string][]string // each run's states, from its first final one on
}

func (w *world) witness() *witness {
	seen := &witness{gpus: map[string]map[string]int{}, peak: map[string]int{}, ends: map[string][]string{}}
	count := func(pod *corev1.Pod, gone bool) {
		seen.Lock()
		defer seen.Unlock()
		if seen.gpus[pod.Namespace] == nil {
			seen.gpus[pod.Namespace] = map[string]int{}
		}
		seen.gpus[pod.Namespace][pod.Name] = int(pod.Spec.Containers[0].Resources.Limits.Name("nvidia.com/gpu", "").Value())
		if gone || pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			delete(seen.gpus[pod.Namespace], pod.Name)
		}
		total := 0
		for _, gpus := range seen.gpus[pod.Namespace] {
			total += gpus
		}
		seen.peak[pod.Namespace] = max(seen.peak[pod.Namespace], total)
	}
	pods := controlplane.Watch(w.t.Context(), w.core.RESTClient(), "pods", &corev1.Pod{})
	require.NoError(w.t, pods.Follow(func(pod *corev1.Pod) { count(pod, false) }, func(pod *corev1.Pod) { count(pod, true) }))

	stream, err := w.api().Get().AbsPath("/apis/myorg.example.com/v1/modeltunings").Param("watch", "true").Timeout(time.Hour).Stream(w.t.Context())
	require.NoError(w.t, err)
	go func() {
		for events := json.NewDecoder(stream); ; {
			var event struct{ Object run }
			if events.Decode(&event) != nil {
				return
			}
			name, state := event.Object.Metadata.Name, event.Object.Status.State
			seen.Lock()
			if state == "Succeeded" || state == "Failed" || seen.ends[name] != nil {
				seen.ends[name] = append(seen.ends[name], state)
			}
			seen.Unlock()
		}
	}()
	return seen
}

func (s *witness) ended() int {
	s.Lock()
	defer s.Unlock()
	return len(s.ends)
}

func (w *world) killKueue() {
	id := w.inSystem("", "get", "pods", "-l", "app.kubernetes.io/name=kueue", "-ojsonpath={.items[0].status.containerStatuses[0].containerID}")
	pid, err := strconv.Atoi(strings.TrimPrefix(id, "process://"))
	require.NoError(w.t, err)
	require.NoError(w.t, syscall.Kill(pid, syscall.SIGKILL))
}

// killNode replaces a GPU node. Kubernetes would take a minute to remove its pods.
func (w *world) killNode(random *rand.Rand, gpus int) {
	ctx := w.t.Context()
	nodes, err := w.core.Nodes().List(ctx, metav1.ListOptions{LabelSelector: "pool=" + w.namespace})
	require.NoError(w.t, err)
	name := nodes.Items[random.IntN(len(nodes.Items))].Name
	require.NoError(w.t, w.core.Nodes().Delete(ctx, name, metav1.DeleteOptions{}))
	output, err := kubectl(w.plane, "", "delete", "pods", "-A", "--field-selector=spec.nodeName="+name, "--force", "--wait=false", "--ignore-not-found")
	require.NoError(w.t, err, output)
	w.addNode(gpus)
}

func TestEveryRunEndsOnceThroughChaos(t *testing.T) {
	const runs, quota = 200, 16
	s := size{quota: quota, maxNodes: 8, gpusPerNode: 4, automatic: true}
	underEitherQueue(t, s, func(t *testing.T, w *world, useKueue bool) {
		teams, random := []*world{w, w.addTeam(s), w.addTeam(s)}, rand.New(rand.NewPCG(1, 2))
		for _, team := range teams {
			// With this scope the API server refuses no pod, so only the queue stands between the runs and the quota.
			team.kubectl("", "delete", "quota", "gpu-quota")
			team.kubectl("", "create", "quota", "gpu-quota", fmt.Sprint("--hard=requests.nvidia.com/gpu=", quota), "--scopes=Terminating")
		}
		faults := []func(){
			func() { w.stopOperator(syscall.SIGKILL); w.startOperator() },
			func() { w.killNode(random, s.gpusPerNode) }, func() { w.killNode(random, s.gpusPerNode) }, func() { w.killNode(random, s.gpusPerNode) },
			func() { w.stopOperator(syscall.SIGKILL); w.startOperator() },
		}
		if useKueue {
			w.installKueue(map[*world]int{teams[0]: 8, teams[1]: 8, teams[2]: 12})
			faults = append(faults, w.killKueue)
		}
		random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		seen := w.witness()
		w.startOperator()
		// The last team comes late, when the others have borrowed its GPUs.
		submit := func(from, to int, among []*world) {
			for i := from; i < to; i++ {
				among[random.IntN(len(among))].submit(fmt.Sprint("run-", i), object{
					"gpus": 1 + random.IntN(2), "retries": 0, "priority": []string{"low", "normal", "normal", "high"}[random.IntN(4)],
				})
			}
		}
		submit(0, 140, teams[:2])
		for i, fault := range faults {
			w.eventually("more runs have ended", func() bool { return seen.ended() >= 25*(i+1) })
			if i == 0 {
				submit(140, runs, teams[2:])
			}
			fault()
		}
		w.eventually("all runs have ended", func() bool { return seen.ended() == runs })
		if useKueue {
			for _, team := range teams {
				team.kubectl("", "wait", "clusterqueue/gpu-platform-"+team.namespace, "--for=jsonpath={.status.reservingWorkloads}=0", "--timeout=2m")
			}
		}

		seen.Lock()
		defer seen.Unlock()
		for name, states := range seen.ends {
			assert.Equal(t, []string{"Succeeded"}, states, name)
		}
		for _, team := range teams {
			assert.Empty(t, seen.gpus[team.namespace])
			assert.LessOrEqual(t, seen.peak[team.namespace], quota)
			assert.Greater(t, seen.peak[team.namespace], quota/2, "the test never came near the quota")
		}
	})
}
