package workloads

import (
	admissionv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/admissionregistration/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/settings"
)

// gpuCapLabel is the namespace label that the policy reads, so that one policy serves every namespace.
const gpuCapLabel = "myorg.example.com/max-gpus-per-pod"

// gpusOfContainer is CEL for the GPU limit of a container c.
const gpusOfContainer = `quantity(string(c.?resources.?limits[?'` + settings.GPUResource + `'].orValue('0'))).asInteger()`

// gpuCap refuses a pod that no node could hold, which would otherwise wait for ever and use up quota.
// A LimitRange cannot do this: each way of writing it also affects pods that ask for no GPU.
func (b *builder) gpuCap() error {
	variable := func(name, expression string) admissionv1.VariableArgs {
		return admissionv1.VariableArgs{Name: pulumi.String(name), Expression: pulumi.String(expression)}
	}
	meta := objectMeta(nil, "max-gpus-per-pod.myorg.example.com")
	policy, err := admissionv1.NewValidatingAdmissionPolicy(b.ctx, "gpu-cap", &admissionv1.ValidatingAdmissionPolicyArgs{
		Metadata: meta,
		Spec: admissionv1.ValidatingAdmissionPolicySpecArgs{
			MatchConstraints: admissionv1.MatchResourcesArgs{ResourceRules: admissionv1.NamedRuleWithOperationsArray{admissionv1.NamedRuleWithOperationsArgs{
				ApiGroups:   pulumi.ToStringArray([]string{""}),
				ApiVersions: pulumi.ToStringArray([]string{"v1"}),
				Operations:  pulumi.ToStringArray([]string{"CREATE"}),
				Resources:   pulumi.ToStringArray([]string{"pods"}),
			}}},
			Variables: admissionv1.VariableArray{
				variable("most", `int(namespaceObject.metadata.labels['`+gpuCapLabel+`'])`),
				variable("init", `object.spec.?initContainers.orValue([])`),
				// Sidecars run beside the containers; other init containers run one at a time before them.
				variable("together", `(object.spec.containers + variables.init.filter(c, has(c.restartPolicy))).map(c, `+gpusOfContainer+`).sum()`),
				variable("gpus", `([variables.together] + variables.init.map(c, `+gpusOfContainer+`)).max()`),
			},
			Validations: admissionv1.ValidationArray{admissionv1.ValidationArgs{
				Expression: pulumi.String(`variables.gpus <= variables.most`),
				MessageExpression: pulumi.String(`'the pod asks for ' + string(variables.gpus) + ' GPUs, but at most ' + string(variables.most) + ` +
					`' fit one node and the quota of this namespace'`),
				// A preview tolerates this reason, which it meets when the same update raises the cap.
				Reason: pulumi.String("Forbidden"),
			}},
		},
	}, b.options)
	if err != nil {
		return err
	}
	_, err = admissionv1.NewValidatingAdmissionPolicyBinding(b.ctx, "gpu-cap", &admissionv1.ValidatingAdmissionPolicyBindingArgs{
		Metadata: meta,
		Spec: admissionv1.ValidatingAdmissionPolicyBindingSpecArgs{
			PolicyName:        policy.Metadata.Name(),
			ValidationActions: pulumi.ToStringArray([]string{"Deny"}),
			MatchResources: admissionv1.MatchResourcesArgs{NamespaceSelector: metav1.LabelSelectorArgs{
				MatchExpressions: metav1.LabelSelectorRequirementArray{
					metav1.LabelSelectorRequirementArgs{Key: pulumi.String(gpuCapLabel), Operator: pulumi.String("Exists")},
				},
			}},
		},
	}, b.options)
	return err
}
