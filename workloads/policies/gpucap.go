package policies

import (
	admissionv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/admissionregistration/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/settings"
	"gke-gpu-platform/workloads/internal/objects"
)

// gpusOfContainer is CEL for the GPU limit of a container c.
const gpusOfContainer = `quantity(string(c.?resources.?limits[?'` + settings.GPUResource + `'].orValue('0'))).asInteger()`

// gpuCap refuses a pod that no node could hold, which would otherwise wait for ever and use up quota.
// A LimitRange cannot do this: each way of writing it also affects pods that ask for no GPU.
func gpuCap(s objects.Scope) (pulumi.Resource, error) {
	return enforce(s, "gpu-cap", "max-gpus-per-pod", objects.GPUCapLabel, admissionv1.ValidatingAdmissionPolicySpecArgs{
		MatchConstraints: matching(onRequests("", "pods", "CREATE")),
		Variables: admissionv1.VariableArray{
			variable("most", `int(namespaceObject.metadata.labels['`+objects.GPUCapLabel+`'])`),
			variable("init", `object.spec.?initContainers.orValue([])`),
			// Sidecars run beside the containers; other init containers run one at a time before them.
			variable("together", `(object.spec.containers + variables.init.filter(c, has(c.restartPolicy))).map(c, `+gpusOfContainer+`).sum()`),
			variable("gpus", `([variables.together] + variables.init.map(c, `+gpusOfContainer+`)).max()`),
		},
		Validations: admissionv1.ValidationArray{validation(`variables.gpus <= variables.most`,
			`'the pod asks for ' + string(variables.gpus) + ' GPUs, but at most ' + string(variables.most) + ' fit one node and the quota of this namespace'`)},
	})
}
