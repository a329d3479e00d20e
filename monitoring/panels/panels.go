// Package panels is the platform's one dashboard, for Cloud Monitoring and for Grafana.
package panels

import (
	"encoding/json"
	"strings"
)

// Panel is one chart. In its query, {} stands where a matcher may narrow a metric down to one cluster.
type Panel struct{ Title, Query, Legend string }

const withPool = ` * on (node) group_left (pool) max by (node, pool) (gpu_platform_node{})`

// All lists the panels in the order in which they are shown, two to a row.
var All = []Panel{
	{"GPU use by pool (%)", `avg by (pool) (gpu_platform:gpu_use_percent{}` + withPool + `)`, "pool"},
	{"GPU use by team (%)", `avg by (team) (gpu_platform:gpu_use_percent{team!=""})`, "team"},
	{"GPU memory by pool (GiB)", `sum by (pool) (gpu_platform:gpu_memory_gib{}` + withPool + `)`, "pool"},
	{"GPU memory by team (GiB)", `sum by (team) (gpu_platform:gpu_memory_gib{team!=""})`, "team"},
	{"GPU nodes", `count by (pool) (max by (node, pool) (gpu_platform_node{}))`, "pool"},
	{"Cost of GPU nodes (US dollars an hour, at list prices)", `max by (pool) (gpu_platform_pool_dollars_per_hour{})`, "pool"},
	{"GPU hours of runs in the last 24 hours, by team", `sum by (team) (increase(modeltuning_gpu_seconds_total{}[24h])) / 3600`, "team"},
	{"Cost of runs in the last 24 hours, by team (US dollars, at list prices)", `sum by (team) (increase(modeltuning_cost_dollars_total{}[24h]))`, "team"},
	{"Runs by state", `max by (state) (modeltuning_runs{})`, "state"},
	{"Alerts that are firing", `count by (alertname) (ALERTS{alertstate="firing",alertname!="Watchdog"})`, "alertname"},
	{"LLM requests a second", `sum by (finished_reason) (rate(vllm:request_success_total{}[5m]))`, "finished_reason"},
	{"LLM latency, 95th percentile (s)", percentile95("vllm:e2e_request_latency_seconds", "model_name"), "model_name"},
	{"LLM time to the first token, 95th percentile (s)", percentile95("vllm:time_to_first_token_seconds", "model_name"), "model_name"},
	{"Gateway requests a second, by team", `sum by (team) (rate(gateway_requests_total{}[5m]))`, "team"},
	{"Gateway requests a second, by status", `sum by (status) (rate(gateway_requests_total{}[5m]))`, "status"},
	{"Tokens a minute, by team", `60 * sum by (team) (rate(gateway_tokens_total{}[5m]))`, "team"},
	{"Tokens a minute, by model or adapter", `60 * sum by (model) (rate(gateway_tokens_total{}[5m]))`, "model"},
	{"Gateway time to the first byte, 95th percentile (s)", percentile95("gateway_first_byte_seconds", "model"), "model"},
	{"Requests that wait for a model", `sum by (job) (gateway_held_requests{})`, "job"},
	{"Models that are down", `min by (model) (gateway_model_down{})`, "model"},
	{"RL agent's mean return", `avg by (job) (rl_mean_return{})`, "job"},
}

func percentile95(histogram, label string) string {
	return `histogram_quantile(0.95, sum by (le, ` + label + `) (rate(` + histogram + `_bucket{}[5m])))`
}

// QueryWith gives the panel's query with label matchers, such as cluster="a", added to every metric.
func (p Panel) QueryWith(matchers string) string {
	return strings.NewReplacer("{}", "{"+matchers+"}", "{", "{"+matchers+",").Replace(p.Query)
}

type object = map[string]any

// CloudMonitoring gives the dashboard as JSON. It has no zero and no empty list: Google drops those, and the provider would see a change for ever.
func CloudMonitoring(title, matchers string) (string, error) {
	var widgets []object
	for _, panel := range All {
		widgets = append(widgets, object{"title": panel.Title, "xyChart": object{"dataSets": []object{{
			"plotType": "LINE", "targetAxis": "Y1", "timeSeriesQuery": object{"prometheusQuery": panel.QueryWith(matchers)},
		}}}})
	}
	// Google gives a 64-bit number back as text.
	text, err := json.Marshal(object{"displayName": title, "gridLayout": object{"columns": "2", "widgets": widgets}})
	return string(text), err
}

// Grafana gives the dashboard as a file to import, for a Prometheus that watches one cluster.
func Grafana() ([]byte, error) {
	const width, height = 12, 8
	var charts []object
	for i, panel := range All {
		charts = append(charts, object{
			"id": i + 1, "type": "timeseries", "title": panel.Title,
			"gridPos":    object{"x": i % 2 * width, "y": i / 2 * height, "w": width, "h": height},
			"datasource": object{"type": "prometheus", "uid": "${prometheus}"},
			"targets":    []object{{"refId": "A", "expr": strings.ReplaceAll(panel.Query, "{}", ""), "legendFormat": "{{" + panel.Legend + "}}"}},
		})
	}
	return json.MarshalIndent(object{
		"uid": "gpu-platform", "title": "GPU platform", "schemaVersion": 39, "time": object{"from": "now-6h", "to": "now"}, "panels": charts,
		"templating": object{"list": []object{{"name": "prometheus", "type": "datasource", "query": "prometheus"}}},
	}, "", " ")
}
