//go:build bench

package tuningtest

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/harness"
)

var runs = flag.Int("runs", 1000, "how many ModelTunings the benchmarks create")

// measure gives each measurement a control plane of its own, with no other running.
func measure(t *testing.T, name string, s size, take func(*world)) {
	require.True(t, t.Run(name, func(t *testing.T) {
		s.automatic = true
		w := ownWorld(t, s)
		w.tooLargeToClear = true
		require.NoError(t, w.plane.AnnotateNewPods(t.Context(), w.namespace, controlplane.RunFor, "1h"))
		take(w)
	}))
}

func (w *world) awaitLeader() {
	w.startOperator()
	w.eventually("the operator is at work", func() bool { return w.metric(`controller_runtime_reconcile_total\{.*\}`) > 0 })
}

// timeToSchedule creates the objects one after another, as kubectl apply does.
func (w *world) timeToSchedule(createOne func(name string)) time.Duration {
	scheduled, err := w.core.Pods(w.namespace).Watch(w.t.Context(), metav1.ListOptions{
		ResourceVersion: "0", FieldSelector: "spec.nodeName!=", LabelSelector: "!myorg.example.com/preparation",
	})
	require.NoError(w.t, err)
	defer scheduled.Stop()
	cpu, writes := w.serverMetric("process_cpu_seconds_total"), w.writes()
	start, took := time.Now(), make(chan time.Duration, 1)
	go func() {
		defer close(took)
		pods := 0
		for event := range scheduled.ResultChan() {
			if event.Type == watch.Added {
				pods++
			}
			if pods == *runs {
				took <- time.Since(start)
				return
			}
		}
	}()
	for i := range *runs {
		createOne(fmt.Sprint("run-", i))
	}
	defer time.AfterFunc(3*patience, scheduled.Stop).Stop()
	duration, all := <-took
	require.True(w.t, all, "not every pod was scheduled")
	w.t.Logf("%.1f s; API server: %.1f s of CPU; %.1f writes a run, pods aside",
		duration.Seconds(), w.serverMetric("process_cpu_seconds_total")-cpu, float64(w.writes()-writes)/float64(*runs))
	return duration
}

func TestBenchTimeUntilEveryPodIsScheduled(t *testing.T) {
	room := size{quota: *runs, maxNodes: (*runs + 7) / 8, gpusPerNode: 8}
	var made batchv1.Job
	const rounds = 3
	var builtin, underKueue, baseline []float64
	tunings := func(w *world) float64 {
		seconds := w.timeToSchedule(func(name string) { w.submit(name, nil) }).Seconds()
		w.t.Logf("operator: %.1f s of CPU", w.metric("process_cpu_seconds_total"))
		return seconds
	}
	jobs := func(w *world) float64 {
		pod := made.Spec.Template
		pod.Labels, pod.Spec.NodeSelector = nil, w.pool["nodeSelector"].(map[string]string)
		return w.timeToSchedule(func(name string) {
			must(w.t)(w.plane.Client.BatchV1().Jobs(w.namespace).Create(w.t.Context(), &batchv1.Job{
				ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: batchv1.JobSpec{Template: pod, BackoffLimit: made.Spec.BackoffLimit},
			}, create))
		}).Seconds()
	}
	withKueue := func(w *world) *world {
		w.installKueue(nil)
		w.awaitLeader()
		w.awaitQueue()
		return w
	}
	// One timing can be a tenth off, so the cases take turns, and the median of the rounds' ratios counts.
	for range rounds {
		measure(t, "runs", room, func(w *world) {
			w.awaitLeader()
			builtin = append(builtin, tunings(w))
			list, err := w.plane.Client.BatchV1().Jobs(w.namespace).List(w.t.Context(), metav1.ListOptions{Limit: 1})
			require.NoError(w.t, err)
			made = list.Items[0]
		})
		measure(t, "jobs-kueue", room, func(w *world) {
			withKueue(w).stopOperator(syscall.SIGTERM) // It has made the queue, and should cost the baseline nothing.
			baseline = append(baseline, jobs(w))
		})
		measure(t, "runs-kueue", room, func(w *world) { underKueue = append(underKueue, tunings(withKueue(w))) })
	}
	medianRatio := func(seconds []float64) float64 {
		var ratios []float64
		for round := range rounds {
			ratios = append(ratios, seconds[round]/baseline[round])
		}
		return slices.Sorted(slices.Values(ratios))[rounds/2]
	}
	measure(t, "jobs", room, func(w *world) {
		bare := jobs(w)
		t.Logf("%d runs until every pod is scheduled: %.1f s against %.1f s for bare Jobs, a ratio of %.2f", *runs, builtin[rounds-1], bare, builtin[rounds-1]/bare)
	})
	harness.AtMost(t, fmt.Sprintf("with the built-in queue, %.1f s against %.1f s for Jobs under Kueue", builtin, baseline), medianRatio(builtin), 0.8)
	harness.AtMost(t, fmt.Sprintf("with Kueue, %.1f s against the same", underKueue), medianRatio(underKueue), 1.5)
}

func TestBenchOperatorWithALongQueue(t *testing.T) {
	const quiet = 20 * time.Second
	type cost struct {
		cpu, peakMiB float64
		idleWrites   int
	}
	queueOf := func(n int) (c cost) {
		measure(t, fmt.Sprint(n), size{quota: 1, maxNodes: 1, gpusPerNode: 1}, func(w *world) {
			w.awaitLeader()
			w.submit("holder", nil)
			w.eventually("one run holds the quota", func() bool { return w.metric(`modeltuning_runs\{state="Running"\}`) == 1 })
			atRest := w.metric("process_cpu_seconds_total")
			for i := range n {
				w.submit(fmt.Sprint("run-", i), nil)
			}
			w.eventually("all are queued", func() bool {
				time.Sleep(time.Second) // Serving metrics costs the operator CPU too.
				return w.metric(`modeltuning_runs\{state="Queued"\}`) == float64(n)
			})
			c.cpu = w.metric("process_cpu_seconds_total") - atRest
			time.Sleep(2 * time.Second) // for the last events
			// The control plane writes events of its own. The operator's PUTs are statuses, and its lease.
			writes := func() int {
				return int(w.metric(`rest_client_requests_total\{.*method="(POST|PATCH|DELETE)".*\}`) +
					w.serverMetric(`apiserver_request_total\{.*resource="modeltunings".*verb="PUT".*\}`))
			}
			before := writes()
			require.Greater(w.t, before, n+n/2, "each run's status and event should have been counted")
			time.Sleep(quiet)
			c.idleWrites = writes() - before
			c.peakMiB = w.operatorPeakMiB()
		})
		return c
	}
	few, many := queueOf(*runs/10), queueOf(*runs)
	harness.AtMost(t, fmt.Sprintf("operator CPU to queue %d runs, %.2f s against %.2f s for a tenth", *runs, many.cpu, few.cpu), many.cpu/few.cpu, 12)
	harness.AtMost(t, "MiB of operator memory at its peak", many.peakMiB, 128)
	harness.AtMost(t, fmt.Sprintf("writes in %s of quiet, the lease aside", quiet), float64(many.idleWrites+few.idleWrites), 0)
}

func (w *world) operatorPeakMiB() float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", w.operator.process.Pid))
	require.NoError(w.t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kiB float64
	must(w.t)(fmt.Sscan(peak, &kiB))
	return kiB / 1024
}

// writes is the API server's count of changes to every kind that the operator may write, but its lease.
func (w *world) writes() int {
	return int(w.serverMetric(`apiserver_request_total\{.*resource="(modeltunings|jobs|services|events|configmaps)".*verb="(POST|PUT|PATCH|APPLY|DELETE)".*\}`))
}

func (w *world) serverMetric(pattern string) float64 {
	metrics, err := w.api().Get().AbsPath("/metrics").DoRaw(w.t.Context())
	require.NoError(w.t, err)
	sum := w.sum(string(metrics), pattern)
	require.Positive(w.t, sum, "the API server has no metric %s", pattern)
	return sum
}
