package run

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "gke-gpu-platform/api/v1"
)

// Each figure comes twice. The counters keep the use of runs that have since been deleted, but start again with the operator.
// The gauges are the sums of the statuses, so they outlast a restart, but fall when a run is deleted.
var (
	gpuSecondsUsed   = prometheus.NewDesc("modeltuning_gpu_seconds_total", "GPU time that runs have used.", []string{"team"}, nil)
	dollarsUsed      = prometheus.NewDesc("modeltuning_cost_dollars_total", "What runs have cost, at list prices.", []string{"team"}, nil)
	gpuSecondsOfRuns = prometheus.NewDesc("modeltuning_runs_gpu_seconds", "The sum of status.gpuSeconds over the runs that exist.", []string{"team"}, nil)
	dollarsOfRuns    = prometheus.NewDesc("modeltuning_runs_cost_dollars", "The sum of status.estimatedCost over the runs that exist.", []string{"team"}, nil)
)

type use struct{ gpuSeconds, microDollars int64 }

func useOf(status *v1.Status) use { return use{status.GPUSeconds, status.Meter.MicroDollars} }

func (u use) plus(other use) use {
	return use{u.gpuSeconds + other.gpuSeconds, u.microDollars + other.microDollars}
}

// useMetrics serves what each team's runs have used.
type useMetrics struct {
	mutex  sync.Mutex
	byRun  map[types.NamespacedName]use
	byTeam map[string]use // since this operator started
}

// newUseMetrics starts each team's counters at 0, or a scraper would miss their first increase.
func newUseMetrics(teams []string) *useMetrics {
	m := &useMetrics{byRun: map[types.NamespacedName]use{}, byTeam: map[string]use{}}
	for _, team := range teams {
		m.byTeam[team] = use{}
	}
	return m
}

func (m *useMetrics) note(run *v1.ModelTuning) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.byRun[client.ObjectKeyFromObject(run)] = useOf(&run.Status)
}

// add counts what a write of the run's status has added.
func (m *useMetrics) add(run *v1.ModelTuning, before *v1.Status) {
	m.note(run)
	if was, now := useOf(before), useOf(&run.Status); now != was {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		m.byTeam[run.Namespace] = m.byTeam[run.Namespace].plus(use{now.gpuSeconds - was.gpuSeconds, now.microDollars - was.microDollars})
	}
}

func (m *useMetrics) forget(run types.NamespacedName) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	delete(m.byRun, run)
}

func (m *useMetrics) collect(metrics chan<- prometheus.Metric) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	sums := map[string]use{}
	for run, used := range m.byRun {
		sums[run.Namespace] = sums[run.Namespace].plus(used)
	}
	for team, used := range m.byTeam {
		metrics <- prometheus.MustNewConstMetric(gpuSecondsUsed, prometheus.CounterValue, float64(used.gpuSeconds), team)
		metrics <- prometheus.MustNewConstMetric(dollarsUsed, prometheus.CounterValue, float64(used.microDollars)/1e6, team)
		metrics <- gauge(gpuSecondsOfRuns, float64(sums[team].gpuSeconds), team)
		metrics <- gauge(dollarsOfRuns, float64(sums[team].microDollars)/1e6, team)
	}
}
