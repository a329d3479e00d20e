package gateway

import (
	"cmp"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// A name's series stay this long after the name has gone, so that their last values are scraped.
const keepSeriesFor = 5 * time.Minute

// metrics has counters by name and key. The histograms go by served model alone, since each of them is 16 series.
type metrics struct {
	requests, tokens    *prometheus.CounterVec
	firstByte, duration *prometheus.HistogramVec

	mutex sync.Mutex
	// lastNeeded says, for each name that has series, when it last had a route or a request.
	lastNeeded map[string]time.Time
}

func newMetrics(registry prometheus.Registerer, r *router) *metrics {
	with, labels := promauto.With(registry), []string{"model"}
	// The longest are those that wait for a model to wake.
	seconds := []float64{0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600, 1800}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "gateway_held_requests", Help: "Requests that wait for a model."}, func() float64 {
		return float64(r.held.inUse())
	})
	return &metrics{
		requests:   with.NewCounterVec(prometheus.CounterOpts{Name: "gateway_requests_total", Help: "Requests, by their HTTP status."}, []string{"model", "key", "status"}),
		tokens:     with.NewCounterVec(prometheus.CounterOpts{Name: "gateway_tokens_total", Help: "Tokens, as the model counted them."}, []string{"model", "key", "kind"}),
		firstByte:  with.NewHistogramVec(prometheus.HistogramOpts{Name: "gateway_first_byte_seconds", Help: "Time until an answer begins.", Buckets: seconds}, labels),
		duration:   with.NewHistogramVec(prometheus.HistogramOpts{Name: "gateway_request_seconds", Help: "Time until an answer ends.", Buckets: seconds}, labels),
		lastNeeded: map[string]time.Time{},
	}
}

func (m *metrics) record(c *call) {
	// A name that a client made up would be a new series each time.
	if c.route.Deployment == "" {
		m.requests.WithLabelValues("", c.key, strconv.Itoa(c.status)).Inc()
		return
	}
	now := time.Now()
	m.mutex.Lock()
	m.lastNeeded[c.model], m.lastNeeded[c.route.Model] = now, now
	m.mutex.Unlock()
	m.requests.WithLabelValues(c.model, c.key, strconv.Itoa(c.status)).Inc()
	m.duration.WithLabelValues(c.route.Model).Observe(now.Sub(c.arrived).Seconds())
	if used := c.tokensUsed(); used != (tokens{}) {
		m.tokens.WithLabelValues(c.model, c.key, "prompt").Add(used.prompt)
		m.tokens.WithLabelValues(c.model, c.key, "completion").Add(used.completion)
	}
}

// tokensUsed estimates the prompt of a client that left before the model had reported it.
func (c *call) tokensUsed() tokens {
	used := c.meter.count(c.choicesPerPrompt)
	// A client that has stopped reading leaves the status at 200.
	hasLeft := c.status == clientLeft || c.status == http.StatusOK && !c.ended
	if used.prompt == 0 && hasLeft && c.reached {
		estimate := c.size / bytesPerToken
		used.prompt = float64(min(estimate, cmp.Or(c.route.MaxModelLen, estimate)))
	}
	return used
}

// forgetAllBut deletes the series of the names that have been gone for a while.
func (m *metrics) forgetAllBut(routes map[string]Route, now time.Time) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for name, last := range m.lastNeeded {
		if _, exists := routes[name]; exists {
			m.lastNeeded[name] = now
		} else if now.Sub(last) > keepSeriesFor {
			delete(m.lastNeeded, name)
			for _, series := range []*prometheus.MetricVec{m.requests.MetricVec, m.tokens.MetricVec, m.firstByte.MetricVec, m.duration.MetricVec} {
				series.DeletePartialMatch(prometheus.Labels{"model": name})
			}
		}
	}
}
