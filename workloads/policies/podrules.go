package policies

import (
	admissionv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/admissionregistration/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
	"gke-gpu-platform/workloads/internal/objects"
)

// podOfObject is CEL for the spec of a pod, or of a Job's or a Deployment's pods. Those are checked too, since they would
// otherwise be accepted and then never get a pod.
const podOfObject = `request.kind.kind == 'Pod' ? dyn(object.spec) : dyn(object.spec).template.spec`

// podHasGPU is CEL for a policy that has the variable pod.
const podHasGPU = `(variables.pod.containers + variables.pod.?initContainers.orValue([])).exists(c, ` + gpusOfContainer + ` > 0)`

var newJobs, newDeployments = onRequests("batch", "jobs", "CREATE"), onRequests("apps", "deployments", "CREATE")

// podRules refuses the ways in which a pod could cost money that its namespace's quota does not count.
func podRules(s objects.Scope) (pulumi.Resource, error) {
	const gpu, pool = `'` + settings.GPUResource + `'`, `'` + settings.PoolLabel + `'`
	return enforce(s, "pod-rules", "pod-rules", objects.TenantLabel, admissionv1.ValidatingAdmissionPolicySpecArgs{
		MatchConstraints: matching(onRequests("", "pods", "CREATE", "UPDATE"), newJobs, newDeployments),
		// An update is checked only if it adds a toleration. Other edits pass, so that a pod from before these rules can still be cleaned up.
		MatchConditions: admissionv1.MatchConditionArray{admissionv1.MatchConditionArgs{
			Name:       pulumi.String("new-pod-or-toleration"),
			Expression: pulumi.String(`oldObject == null || dyn(object.spec).?tolerations != dyn(oldObject.spec).?tolerations`),
		}},
		Variables: admissionv1.VariableArray{
			variable("pod", podOfObject),
			variable("hasGPU", podHasGPU),
			// A toleration with no key tolerates every taint.
			variable("toleratesGPUNodes", `variables.pod.?tolerations.orValue([]).exists(t, t.?key.orValue('') in ['', `+gpu+`] && t.?effect.orValue('') in ['', 'NoSchedule'])`),
			variable("selectsGPUPool", `variables.pod.?nodeSelector[?`+pool+`].orValue('`+settings.SystemPool+`') != '`+settings.SystemPool+`'`),
			// The operator prepares a run's data beside the pod that holds a ReadWriteOnce volume, which may be on a GPU node.
			variable("isTheOperators", `request.kind.kind == 'Pod' && request.userInfo.username == `+
				`'system:serviceaccount:`+contract.OperatorNamespace+`:`+contract.OperatorName+`'`),
		},
		Validations: admissionv1.ValidationArray{
			validation(`variables.hasGPU || variables.isTheOperators || !variables.toleratesGPUNodes && !variables.selectsGPUPool`,
				`'a pod with no GPU may not select or tolerate a GPU pool, whose node it would keep alive outside the quota; `+
					`ask for a GPU, or remove the selector, the toleration and any `+settings.GPUResource+` of 0'`),
			validation(`oldObject != null || variables.pod.?nodeName.orValue('') == ''`,
				`'nodeName may not be set, since it passes over taints and the pods that wait for that node; use nodeSelector'`),
			validation(`oldObject != null || !variables.pod.?volumes.orValue([]).exists(v, has(v.ephemeral))`,
				`'an ephemeral volume may not be used, since it buys a disk of any size; use emptyDir, or the claim `+contract.ClaimName+`'`),
		},
	})
}

// priorityRule keeps one team's pods from evicting another's. It looks the class up, since a cluster
// may have a default one, which the API server writes into every pod that names none.
func priorityRule(s objects.Scope) (pulumi.Resource, error) {
	classes := admissionv1.ParamRefArgs{Selector: metav1.LabelSelectorArgs{}, ParameterNotFoundAction: pulumi.String("Deny")}
	return enforceWith(s, "pod-priority", "pod-priority", objects.TenantLabel, classes, admissionv1.ValidatingAdmissionPolicySpecArgs{
		ParamKind:        admissionv1.ParamKindArgs{ApiVersion: pulumi.String("scheduling.k8s.io/v1"), Kind: pulumi.String("PriorityClass")},
		MatchConstraints: matching(onRequests("", "pods", "CREATE"), newJobs, newDeployments),
		Variables: admissionv1.VariableArray{
			variable("pod", podOfObject),
			variable("outranksOthers", `variables.pod.?priorityClassName.orValue('') == params.metadata.name && `+
				`params.?value.orValue(0) > 0 && !params.?globalDefault.orValue(false)`),
			// The caller must be allowed to edit ReplicaSets here, as their controller and Pulumi are. Such a caller can already change the stack's pods.
			variable("isTheStacks", `request.kind.kind != 'Job' && params.metadata.name in ['`+objects.ServingClass+`', '`+objects.ModelClass+`', '`+objects.GPUPodClass+`'] && `+
				`'`+contract.MainLabel+`' in namespaceObject.metadata.labels && `+
				`authorizer.group('apps').resource('replicasets').namespace(request.namespace).check('update').allowed()`),
		},
		Validations: admissionv1.ValidationArray{validation(`!variables.outranksOthers || variables.isTheStacks`,
			`'priorityClassName ' + params.metadata.name + ' may not be used, since it outranks the work of other teams; remove it'`)},
	})
}

// RequireQueueLabel keeps a plain Job from jumping the line where the cluster's own Kueue would not put it there.
func RequireQueueLabel(s objects.Scope) error {
	_, err := enforce(s, "job-queue", "job-queue", objects.TenantLabel, admissionv1.ValidatingAdmissionPolicySpecArgs{
		MatchConstraints: matching(newJobs),
		Variables: admissionv1.VariableArray{
			variable("pod", `object.spec.template.spec`),
			variable("hasGPU", podHasGPU),
		},
		Validations: admissionv1.ValidationArray{validation(`!variables.hasGPU || object.metadata.?labels[?'`+contract.QueueLabel+`'].hasValue()`,
			`'a Job with GPUs must wait in the queue of its team; give it the label `+contract.QueueLabel+`: `+contract.NamedQueue+`'`)},
	})
	return err
}
