package policies

import (
	admissionv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/admissionregistration/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/workloads/internal/objects"
)

// serviceRule keeps members' Services inside the cluster, which RBAC can't do: it knows only of whole kinds.
func serviceRule(s objects.Scope) (pulumi.Resource, error) {
	return enforce(s, "service-rule", "cluster-ip-only", objects.TenantLabel, admissionv1.ValidatingAdmissionPolicySpecArgs{
		MatchConstraints: matching(onRequests("", "services", "CREATE", "UPDATE")),
		MatchConditions: admissionv1.MatchConditionArray{
			// The controller of an administrator's load balancer must still be able to add and remove its finalizer.
			admissionv1.MatchConditionArgs{Name: pulumi.String("new-spec"), Expression: pulumi.String(`oldObject == null || object.spec != oldObject.spec`)},
			// Whoever may change the network policies, as Pulumi and administrators may, can open the namespace anyway.
			admissionv1.MatchConditionArgs{
				Name:       pulumi.String("may-not-open-the-network"),
				Expression: pulumi.String(`!authorizer.group('networking.k8s.io').resource('networkpolicies').namespace(request.namespace).check('create').allowed()`),
			},
		},
		Validations: admissionv1.ValidationArray{
			validation(`object.spec.type == 'ClusterIP'`, `'a Service of type ' + object.spec.type + ' may not be used; use ClusterIP, and reach it with kubectl port-forward'`),
			validation(`object.spec.?externalIPs.orValue([]) == []`, `'externalIPs may not be set, since they take traffic that is meant for other addresses; remove them'`),
		},
	})
}
