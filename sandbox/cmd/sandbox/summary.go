package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/process"
	"gke-gpu-platform/sandbox/workspace"
)

// showCluster points kubectl at the stack's cluster, and shows what runs there once it has settled.
func showCluster(w workspace.Workspace) error {
	text, err := process.Output(w.Command("pulumi", "stack", "output", "--json"))
	var outputs cloud.Props
	if err := errors.Join(err, json.Unmarshal([]byte(text), &outputs)); err != nil {
		return err
	}
	clusters, err := w.Cloud().List(cloud.Cluster)
	for _, cluster := range clusters {
		if cluster.Props.Text("name") == outputs.Text("cluster_name") {
			if err := w.UseContext(cluster.ID, outputs.Text("llm_namespace")); err != nil {
				return err
			}
			return showWorkloads(w, outputs.Text("model_tuning_instance_name"), w.ClusterDir(cluster.ID))
		}
	}
	return err
}

func showWorkloads(w workspace.Workspace, sample, logs string) error {
	state := ""
	for deadline := time.Now().Add(2 * time.Minute); !settled(w, sample, &state) && time.Now().Before(deadline); {
		time.Sleep(500 * time.Millisecond)
	}
	const gpus = `.status.allocatable.nvidia\.com/gpu`
	fmt.Println("\nNodes (simulated):")
	err := show(w, "kubectl", "get", "nodes", "-o", `custom-columns=NAME:.metadata.name,MACHINE:.metadata.labels.node\.kubernetes\.io/instance-type,`+
		`GPU:.metadata.labels.cloud\.google\.com/gke-accelerator,GPUS:`+gpus)
	fmt.Println("\nPods (scheduled for real):")
	err = errors.Join(err, show(w, "kubectl", "get", "pods", "--all-namespaces", "-o",
		"custom-columns=NAMESPACE:.metadata.namespace,NAME:.metadata.name,STATUS:.status.phase,NODE:.spec.nodeName"))
	if sample == "" {
		return err
	}
	fmt.Println("\nThe sample ModelTuning (run by the real operator; its pod was simulated, and nothing was trained):")
	err = errors.Join(err, show(w, "kubectl", "get", "modeltuning", sample))
	if state == "" || state == "Failed" {
		return errors.Join(err, fmt.Errorf("the sample did not succeed; the operator's and the simulator's logs are in %s", logs))
	}
	return err
}

// settled is true once no pod is pending and the sample, if there is one, will get no further.
func settled(w workspace.Workspace, sample string, state *string) bool {
	if sample != "" {
		*state, _ = process.Output(w.Command("kubectl", "get", "modeltuning", sample, "-o", "jsonpath={.status.state}"))
		if *state != "Succeeded" && *state != "Failed" && *state != "Suspended" {
			return false
		}
	}
	pending, err := process.Output(w.Command("kubectl", "get", "pods", "--all-namespaces", "--field-selector", "status.phase=Pending", "-o", "name"))
	return err == nil && pending == ""
}
