package objects

import (
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
)

// The stack's own pods outrank runs and users' pods, which have no class. The admission policy keeps it so.
const (
	ClassPrefix   = "gpu-platform-"
	OperatorClass = ClassPrefix + "operator"
	ServingClass  = ClassPrefix + "serving"
	ModelClass    = ClassPrefix + "model"
	GPUPodClass   = ClassPrefix + "gpu-pod"
)

// Labels of namespaces, by which admission policies and network policies select them.
const (
	NamespaceNameLabel = "kubernetes.io/metadata.name"
	// TenantLabel marks the namespaces of this stack.
	TenantLabel = "myorg.example.com/tenant"
	// GPUCapLabel holds the most GPUs that one pod may have, so that one policy serves every namespace.
	GPUCapLabel = "myorg.example.com/max-gpus-per-pod"
)

// Apps names the stack's Deployments in the main namespace, other than standbys.
func Apps(plan *settings.Plan) (names []string) {
	if plan.Gateway != nil {
		names = []string{contract.GatewayName}
	}
	for _, workload := range plan.Deployments() {
		app := workload.Key
		if model, isModel := workload.Details.(*settings.LLM); isModel {
			app = model.App
		}
		names = append(names, app)
	}
	return names
}
