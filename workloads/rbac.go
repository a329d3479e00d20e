package workloads

import (
	"slices"

	rbacv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/rbac/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/crds"
	"gke-gpu-platform/settings"
)

const rbacGroup = "rbac.authorization.k8s.io"

type rule struct{ APIGroups, Resources, ResourceNames, Verbs []string }

var (
	read  = []string{"get", "list", "watch"}
	write = []string{"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"}
)

// memberRules is narrower than the built-in edit role, which would let a member open the network or delete the claim.
// serviceRule keeps their Services inside the cluster.
var memberRules = []rule{
	{APIGroups: []string{crds.Group}, Resources: []string{crds.Plural}, Verbs: write},
	{APIGroups: []string{""}, Resources: []string{"pods", "configmaps", "secrets", "services"}, Verbs: write},
	{APIGroups: []string{""}, Resources: []string{"pods/exec", "pods/attach", "pods/portforward"}, Verbs: []string{"get", "create"}},
	// With this token a member calls the gateway as the team. A pod of theirs could mount the same token anyway.
	{APIGroups: []string{""}, Resources: []string{"serviceaccounts/token"}, ResourceNames: []string{"default"}, Verbs: []string{"create"}},
	{APIGroups: []string{"batch"}, Resources: []string{"jobs"}, Verbs: write},
	{APIGroups: []string{"apps"}, Resources: []string{"deployments", "deployments/scale"}, Verbs: write},
	{APIGroups: []string{"apps"}, Resources: []string{"replicasets"}, Verbs: read},
	{APIGroups: []string{"discovery.k8s.io"}, Resources: []string{"endpointslices"}, Verbs: read},
	{APIGroups: []string{""}, Verbs: read, Resources: []string{
		"pods/log", "events", "serviceaccounts", "resourcequotas", "limitranges", "persistentvolumeclaims",
	}},
	{APIGroups: []string{"events.k8s.io"}, Resources: []string{"events"}, Verbs: read},
}

// readQueues lets members see why Kueue keeps a Job waiting.
var readQueues = rule{APIGroups: []string{"kueue.x-k8s.io"}, Resources: []string{"workloads", "localqueues"}, Verbs: read}

func (b *builder) admitMembers(t *tenant) error {
	if len(t.Members) == 0 {
		return nil
	}
	rules := memberRules
	if b.plan.Kueue != nil {
		rules = append(slices.Clone(rules), readQueues)
	}
	_, err := b.grant(t.resource("members"), t.name, "members", rules, memberSubjects(t.Members))
	return err
}

// memberSubjects makes a Google service account a User, since that is how Kubernetes sees one.
func memberSubjects(members []settings.Member) rbacv1.SubjectArray {
	var subjects rbacv1.SubjectArray
	for _, member := range members {
		kind := "User"
		if member.Kind == settings.Group {
			kind = "Group"
		}
		subjects = append(subjects, rbacv1.SubjectArgs{ApiGroup: pulumi.String(rbacGroup), Kind: pulumi.String(kind), Name: pulumi.String(member.Address)})
	}
	return subjects
}

// grant makes a Role and binds it.
func (b *builder) grant(resource string, namespace pulumi.StringPtrInput, name string, rules []rule, to rbacv1.SubjectArray) (pulumi.Resource, error) {
	meta := objectMeta(namespace, name)
	role, err := rbacv1.NewRole(b.ctx, resource, &rbacv1.RoleArgs{Metadata: meta, Rules: policyRules(rules)}, b.options)
	if err != nil {
		return nil, err
	}
	return rbacv1.NewRoleBinding(b.ctx, resource, &rbacv1.RoleBindingArgs{
		Metadata: meta, RoleRef: roleRef("Role", role.Metadata.Name()), Subjects: to,
	}, b.options)
}

func roleRef(kind string, name pulumi.StringPtrOutput) rbacv1.RoleRefArgs {
	return rbacv1.RoleRefArgs{ApiGroup: pulumi.String(rbacGroup), Kind: pulumi.String(kind), Name: name.Elem()}
}

func policyRules(rules []rule) rbacv1.PolicyRuleArray {
	var array rbacv1.PolicyRuleArray
	for _, r := range rules {
		array = append(array, rbacv1.PolicyRuleArgs{
			ApiGroups: pulumi.ToStringArray(r.APIGroups), Resources: pulumi.ToStringArray(r.Resources),
			ResourceNames: stringsOrNil(r.ResourceNames), Verbs: pulumi.ToStringArray(r.Verbs),
		})
	}
	return array
}

// The API server drops an empty list, which Pulumi would then see as a change.
func stringsOrNil(texts []string) pulumi.StringArrayInput {
	if len(texts) == 0 {
		return nil
	}
	return pulumi.ToStringArray(texts)
}

// grantEverywhere makes a ClusterRole, and returns its binding.
func (b *builder) grantEverywhere(resource, name string, rules []rule, subjects rbacv1.SubjectArray) (pulumi.Resource, error) {
	meta := objectMeta(nil, name)
	role, err := rbacv1.NewClusterRole(b.ctx, resource, &rbacv1.ClusterRoleArgs{Metadata: meta, Rules: policyRules(rules)}, b.options)
	if err != nil {
		return nil, err
	}
	return rbacv1.NewClusterRoleBinding(b.ctx, resource, &rbacv1.ClusterRoleBindingArgs{
		Metadata: meta, RoleRef: roleRef("ClusterRole", role.Metadata.Name()), Subjects: subjects,
	}, b.options)
}
