package gateway

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	requests, tokens    *prometheus.CounterVec
	firstByte, duration *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer, r *router) *metrics {
	with, labels := promauto.With(registry), []string{"model", "key"}
	// The longest are those that wait for a model to wake.
	seconds := []float64{0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600, 1800}
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "gateway_held_requests", Help: "Requests that wait for a model."}, func() float64 {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		return float64(r.held)
	})
	return &metrics{
		requests:  with.NewCounterVec(prometheus.CounterOpts{Name: "gateway_requests_total", Help: "Requests, by their HTTP status."}, []string{"model", "key", "status"}),
		tokens:    with.NewCounterVec(prometheus.CounterOpts{Name: "gateway_tokens_total", Help: "Tokens, as the model counted them."}, []string{"model", "key", "kind"}),
		firstByte: with.NewHistogramVec(prometheus.HistogramOpts{Name: "gateway_first_byte_seconds", Help: "Time until an answer begins.", Buckets: seconds}, labels),
		duration:  with.NewHistogramVec(prometheus.HistogramOpts{Name: "gateway_request_seconds", Help: "Time until an answer ends.", Buckets: seconds}, labels),
	}
}

func (m *metrics) record(c *call) {
	// A name that a client made up would be a new series each time.
	model := c.model
	if _, known := c.currentRoutes()[model]; !known {
		model = ""
	}
	m.requests.WithLabelValues(model, c.key, strconv.Itoa(c.status)).Inc()
	if model == "" {
		return
	}
	m.duration.WithLabelValues(model, c.key).Observe(time.Since(c.arrived).Seconds())
	if prompt, completion := c.usage.tokens(); prompt+completion > 0 {
		m.tokens.WithLabelValues(model, c.key, "prompt").Add(prompt)
		m.tokens.WithLabelValues(model, c.key, "completion").Add(completion)
	}
}
