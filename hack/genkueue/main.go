// Generate writes crds.json from the schemas in Kueue's Go module, so that an update downloads nothing.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
)

type object = map[string]any

// The kinds without which Kueue does not start. It needs the one for provisioning only where the autoscaler has that API, as on GKE.
var plurals = []string{
	"admissionchecks", "clusterqueues", "cohorts", "localqueues", "provisioningrequestconfigs", "resourceflavors", "topologies", "workloadpriorityclasses", "workloads",
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	_, version, _ := strings.Cut(settings.DefaultKueueImage, ":")
	download := exec.Command("go", "mod", "download", "-json", "sigs.k8s.io/kueue@"+version)
	download.Dir = os.TempDir() // In the module, it would add to go.sum.
	answer, err := download.Output()
	if err != nil {
		return fmt.Errorf("%w: %s", err, answer)
	}
	var module struct{ Dir string }
	if err := json.Unmarshal(answer, &module); err != nil {
		return err
	}
	var lines []string
	for _, plural := range plurals {
		source, err := os.ReadFile(filepath.Join(module.Dir, "config/components/crd/bases/kueue.x-k8s.io_"+plural+".yaml"))
		if err != nil {
			return err
		}
		var crd object
		if err := yaml.Unmarshal(source, &crd); err != nil {
			return err
		}
		line, err := json.Marshal(shorten(crd))
		if err != nil {
			return err
		}
		lines = append(lines, string(line))
	}
	return os.WriteFile("crds.json", []byte(`{"apiVersion":"v1","kind":"List","items":[`+"\n"+strings.Join(lines, ",\n")+"\n]}\n"), 0o644)
}

// shorten keeps the one version that Kueue stores, so no request waits for a conversion. Pulumi's state holds each CRD twice.
func shorten(crd object) object {
	spec := crd["spec"].(object)
	spec["versions"] = slices.DeleteFunc(spec["versions"].([]any), func(version any) bool { return version.(object)["storage"] != true })
	// This is never called, but Kueue does not get ready until it has written its certificate here.
	spec["conversion"] = object{"strategy": "Webhook", "webhook": object{
		"conversionReviewVersions": []string{"v1"},
		"clientConfig":             object{"service": object{"namespace": contract.OperatorNamespace, "name": "kueue-webhook-service", "path": "/convert"}},
	}}
	crd["metadata"] = object{"name": crd["metadata"].(object)["name"]}
	trim(spec)
	return crd
}

// trim drops the descriptions, and the schema of a pod's template, which the API server has already checked in the Job.
func trim(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			trim(item)
		}
	case object:
		if _, isText := value["description"].(string); isText {
			delete(value, "description")
		}
		if _, isSchema := value["template"].(object); isSchema {
			value["template"] = object{"type": "object", "x-kubernetes-preserve-unknown-fields": true}
		}
		for _, field := range value {
			trim(field)
		}
	}
}
