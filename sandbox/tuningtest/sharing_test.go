//go:build e2e

package tuningtest

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"gke-gpu-platform/sandbox/controlplane"
)

// underEitherQueue gives the test a world whose operator has not started.
func underEitherQueue(t *testing.T, s size, test func(t *testing.T, w *world, useKueue bool)) {
	t.Parallel()
	for name, useKueue := range map[string]bool{"builtin": false, "kueue": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, ownWorld(t, s), useKueue)
		})
	}
}

func plainJob(name string, gpus int) string {
	limits := ""
	if gpus > 0 {
		limits = fmt.Sprint("nvidia.com/gpu: ", gpus)
	}
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %s}, spec: {template: {spec: {restartPolicy: Never,
	  containers: [{name: main, image: main, resources: {requests: {cpu: 100m}, limits: {%s}}}]}}}}`, name, limits)
}

func (w *world) awaitRunning(want int) {
	w.t.Helper()
	w.eventually(fmt.Sprintf("%s has %d running pods", w.namespace, want), func() bool { return w.runningPods() == want })
}

func (w *world) isSuspended(job string) bool {
	return w.kubectl("", "get", "job", job, "-ojsonpath={.spec.suspend}") == "true"
}

func TestTeamsBorrowAndGiveBack(t *testing.T) {
	t.Parallel()
	s := size{quota: 6, maxNodes: 3, gpusPerNode: 2, automatic: true}
	a := ownWorld(t, s)
	b, owner := a.addTeam(s), a.addTeam(size{quota: 3, automatic: true})
	for _, team := range []*world{a, b, owner} {
		require.NoError(t, a.plane.AnnotateNewPods(t.Context(), team.namespace, controlplane.RunFor, "1h"))
	}
	a.installKueue(map[*world]int{owner: 2})
	a.startOperator()
	submit := func(team *world, runs int) {
		for i := range runs {
			team.submit(fmt.Sprint("run-", i), object{"retries": 0})
		}
	}

	t.Log("a team borrows all that is idle, and a run that waits has had no attempt")
	submit(a, 6)
	a.awaitRunning(6)
	a.submit("later", nil)
	later := a.await("later", "Queued", "WaitingForQuota").Status
	assert.Equal(t, []any{0, "", true}, []any{later.Attempts, later.Job, later.StartTime == nil})

	t.Log("the owner gets its GPUs back, and the borrowers say why they wait")
	submit(owner, 2)
	owner.awaitRunning(2)
	a.eventually("two runs are reclaimed", func() bool {
		return strings.Count(a.kubectl("", "get", "mt", `-ojsonpath={range .items[*]}{.status.state} {.status.reason} {.status.message}{"\n"}{end}`),
			"Queued Reclaimed Its GPUs were borrowed, and the team that is guaranteed them") == 2
	})

	t.Log("the rest is split between those who wait")
	submit(b, 4)
	b.awaitRunning(2)
	a.awaitRunning(2)

	t.Log("a plain Job waits in the same line, and a pod outside it makes the line's share smaller")
	b.kubectl(plainJob("plain", 1), "create", "-f-")
	assert.True(t, b.isSuspended("plain"))
	owner.addGPUPod("notebook", "")
	owner.eventually("the notebook counts", func() bool {
		return owner.kubectl("", "get", "clusterqueue", "gpu-platform-"+owner.namespace, "-ojsonpath={.spec.resourceGroups[1].flavors[0].resources[0].nominalQuota}") == "2"
	})
	owner.kubectl("", "delete", "pod", "notebook")
	b.kubectl("", "delete", "mt", "--all")
	b.eventually("the Job is admitted", func() bool { return !b.isSuspended("plain") })
	b.kubectl("", "delete", "job", "plain")

	t.Log("the borrowers rank above a younger run, and go on with no retry used")
	a.eventually("Kueue has four borrowers above the younger run", func() bool {
		ranks := a.kubectl("", "get", "workloads", `-ojsonpath={range .items[*]}{.metadata.name}={.spec.priority}{"\n"}{end}`)
		return strings.Count(ranks, "=1") == 4 && regexp.MustCompile(`(?m)later.*=0$`).MatchString(ranks)
	})
	// Kueue sets aside a Job that does not fit, and tries the next. If a GPU comes free between the two, the next one
	// gets it whatever its rank, so the younger run is out of the line while the GPUs come back.
	a.kubectl("", "delete", "mt", "later")
	a.eventually("the younger run has left the line", func() bool { return !strings.Contains(a.kubectl("", "get", "workloads", "-oname"), "later") })
	owner.kubectl("", "delete", "mt", "--all")
	for i := range 6 {
		assert.Zero(t, a.await(fmt.Sprint("run-", i), "Running", "Training").Status.RetriesUsed)
	}
	a.submit("later", nil)
	a.await("later", "Queued", "WaitingForQuota")

	t.Log("while Kueue is down, only a member's new Job with GPUs is refused")
	b.kubectl(plainJob("stranded", 7), "create", "-f-")
	a.stopKueue()
	output, err := kubectl(a.plane, plainJob("refused", 1), "create", "-f-", "-n", b.namespace)
	assert.Error(t, err, output)
	assert.Contains(t, output, "jobs.kueue.myorg.example.com")
	b.kubectl(plainJob("on-cpu", 0), "create", "-f-")
	b.kubectl("", "create", "deployment", "server", "--image=main")
	b.awaitRunning(2)

	t.Log("going back to the built-in queue stops no run, and strands no Job")
	pods := a.kubectl("", "get", "pods", "-oname")
	delete(a.platform, "kueue")
	a.startOperator()
	a.eventually("the operator is ready", func() bool { return page(a.operator.probes, "/readyz") != "" })
	assert.False(t, b.isSuspended("stranded"))
	assert.Equal(t, pods, a.kubectl("", "get", "pods", "-oname"))
	a.eventually("the queues are gone", func() bool { return a.kubectl("", "get", "clusterqueues,resourceflavors,cohorts", "-oname") == "" })
	b.kubectl("", "delete", "job", "stranded")
	a.kubectl("", "delete", "mt", "run-0")
	a.await("later", "Running", "Training")
}

func TestHighGoesFirstAndStopsOnlyLow(t *testing.T) {
	underEitherQueue(t, size{quota: 3, maxNodes: 3, gpusPerNode: 1}, func(t *testing.T, w *world, useKueue bool) {
		if useKueue {
			w.installKueue(nil)
		}
		w.startOperator()
		pods := map[string]corev1.Pod{}
		for _, name := range []string{"low-old", "low-young", "normal"} {
			priority, _, _ := strings.Cut(name, "-")
			w.submit(name, object{"priority": priority, "retries": 0})
			pods[name] = w.running(name, 1)[0]
		}
		w.submit("waits", nil)
		w.await("waits", "Queued", "WaitingForQuota")
		w.submit("urgent", object{"priority": "high"})
		urgent := w.running("urgent", 1)[0]
		w.await("low-young", "Queued", "Outranked")
		assert.Equal(t, 1, w.await("low-old", "Running", "Training").Status.Attempts)

		w.submit("too-large", object{"priority": "high", "nodes": 2})
		w.await("too-large", "Queued", "WaitingForQuota")
		require.NoError(t, w.edit("too-large", `{"suspend": true}`))
		w.await("too-large", "Suspended", "Suspended")
		w.eventually("only the runs in line have a Job", func() bool { return len(w.jobs()) == map[bool]int{false: 3, true: 5}[useKueue] })
		w.exit(urgent, 0, success)
		w.running("waits", 1)
		w.exit(pods["normal"], 0, success)
		w.running("low-young", 2)
		assert.Equal(t, 1, w.await("low-old", "Running", "Training").Status.Attempts)

		t.Log("a run that fails with a pod still running frees its GPU for good")
		require.NoError(t, w.edit("low-old", `{"activeDeadlineSeconds": 1}`))
		w.await("low-old", "Failed", "DeadlineExceeded")
		w.awaitGone(pods["low-old"])
		w.submit("last", nil)
		w.running("last", 1)
	})
}

// addSparePool adds two nodes, whose GPUs have little memory.
func (w *world) addSparePool() {
	spare := *w
	spare.pool = maps.Clone(w.pool)
	spare.pool["nodeSelector"], spare.pool["unitMemoryGiB"] = map[string]string{"pool": "spare"}, 1
	w.platform["pools"].(object)["spare"] = spare.pool
	spare.addNode(1)
	spare.addNode(1)
}

func TestRunThatWaitsCanBeMoved(t *testing.T) {
	underEitherQueue(t, size{quota: 3, maxNodes: 1, gpusPerNode: 1}, func(t *testing.T, w *world, useKueue bool) {
		w.addSparePool()
		if useKueue {
			w.installKueue(nil)
		}
		w.startOperator()
		w.submit("holder", nil)
		w.running("holder", 1)
		w.submit("moved", nil)
		w.await("moved", "Queued", "WaitingForPool")
		require.NoError(t, w.edit("moved", `{"pool":"spar"}`))
		w.await("moved", "Queued", "UnknownPool")
		require.NoError(t, w.edit("moved", `{"pool":"spare"}`))
		assert.Equal(t, "spare", w.running("moved", 1)[0].Spec.NodeSelector["pool"])
	})
}

func TestRunGetsRoundAStockOut(t *testing.T) {
	underEitherQueue(t, size{quota: 2, maxNodes: 2, gpusPerNode: 1, noNodes: true}, func(t *testing.T, w *world, useKueue bool) {
		w.addNode(1) // Only one of the two comes.
		w.addSparePool()
		// The garbage collector takes up to 30 seconds to learn of a new Kueue's kinds, and to free the first attempt's quota.
		w.platform["fallbacks"] = object{"gpu": object{"pool": "spare", "seconds": 45}}
		if useKueue {
			w.installKueue(nil)
		}
		w.startOperator()
		onSpare := func(attempt int) []corev1.Pod {
			pods := w.running("pair", attempt)
			assert.Equal(t, "spare", w.await("pair", "Running", "Training").Status.Pool)
			assert.Equal(t, []string{"spare", "spare"}, []string{pods[0].Spec.NodeSelector["pool"], pods[1].Spec.NodeSelector["pool"]})
			return pods
		}

		t.Log("told that there is no stock, the whole run moves and gives up the node that it had")
		w.submit("pair", object{"nodes": 2, "retries": 0})
		w.await("pair", "Pending", "WaitingForNode")
		w.submit("queued", nil)
		assert.Equal(t, "gpu", w.await("queued", "Queued", "WaitingForQuota").Status.Pool, "the quota is one over both pools")
		w.kubectl("", "delete", "mt", "queued")
		first := w.podsThat("pair", 1, "")
		w.sellOut(first[slices.IndexFunc(first, func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })])
		pods := onSpare(2)
		w.awaitGone(first...)
		assert.Contains(t, w.kubectl("", "events", "--for=mt/pair"), "Pool gpu can get no node. It moves to pool spare")

		t.Log("after a preemption it tries its own pool, and moves again when no node comes in time")
		w.kubectl("", "delete", "pod", pods[0].Name)
		pods = onSpare(4)

		t.Log("a fallback whose GPU is too small does not fail it")
		w.exit(pods[0], 1, `{"reason": "ModelTooLarge", "message": "too large"}`)
		w.addNode(1)
		for _, pod := range w.running("pair", 5) {
			w.exit(pod, 0, success)
		}
		status := w.await("pair", "Succeeded", "Completed").Status
		assert.Equal(t, []any{"gpu", 0}, []any{status.Pool, status.RetriesUsed})
	})
}

func TestKueuesLimitOnAStartDoesNotCountAgainstARunWithNoNode(t *testing.T) {
	t.Parallel()
	w := ownWorld(t, size{quota: 4, maxNodes: 4, gpusPerNode: 1, noNodes: true})
	w.installKueue(nil, "{timeout: 1h}", "{timeout: 4s}")
	w.startOperator()
	w.submit("patient", nil)
	w.until("patient", "has been taken back twice", func(r run) bool { return r.Status.Attempts >= 3 })
	assert.Empty(t, w.kubectl("", "get", "mt/patient", "-ojsonpath={.status.restartsWithoutProgress}"))
	assert.NotContains(t, w.kubectl("", "events", "--for=mt/patient"), "Preempted")
}
