//go:build e2e || bench

package tuningtest

import (
	"encoding/json"
	"maps"
	"regexp"
	"strconv"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func (w *world) api() rest.Interface { return w.plane.Client.Discovery().RESTClient() }

func (w *world) runsPath() string {
	return "/apis/myorg.example.com/v1/namespaces/" + w.namespace + "/modeltunings"
}

func (w *world) submit(name string, spec object) {
	w.t.Helper()
	require.NoError(w.t, w.trySubmit(name, spec))
}

func (w *world) trySubmit(name string, spec object) error {
	whole := object{"dataSetName": "my-dataset"}
	maps.Copy(whole, spec)
	body, err := json.Marshal(object{"apiVersion": "myorg.example.com/v1", "kind": "ModelTuning", "metadata": object{"name": name}, "spec": whole})
	if err != nil {
		return err
	}
	return w.api().Post().AbsPath(w.runsPath()).SetHeader("Content-Type", "application/json").Body(body).Do(w.t.Context()).Error()
}

// metric sums the operator's samples whose name and labels match the pattern.
func (w *world) metric(pattern string) float64 {
	return w.sum(page(w.operator.metrics, "/metrics"), pattern)
}

func (w *world) sum(metrics, pattern string) (sum float64) {
	for _, match := range regexp.MustCompile(`(?m)^`+pattern+` (\S+)$`).FindAllStringSubmatch(metrics, -1) {
		value, err := strconv.ParseFloat(match[len(match)-1], 64)
		require.NoError(w.t, err)
		sum += value
	}
	return sum
}
