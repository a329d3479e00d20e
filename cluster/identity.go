package cluster

import (
	"slices"
	"strings"

	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/projects"
	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/serviceaccount"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/settings"
)

// IAM merges all bindings of one role and member, unless their conditions differ, so one stack could delete a binding that another needs.
// A condition with this expression limits nothing, but its title keeps each stack's binding apart.
const alwaysTrue = pulumi.String(`request.time > timestamp("2000-01-01T00:00:00Z")`)

// nodeAccount stands in for Compute Engine's default account, which is an editor of the whole project.
func (b *builder) nodeAccount() (*serviceaccount.Account, []pulumi.Resource, error) {
	account, err := serviceaccount.NewAccount(b.ctx, "nodes", &serviceaccount.AccountArgs{
		Project:     b.project,
		AccountId:   pulumi.String(b.google.Prefix + "-nodes"),
		DisplayName: pulumi.String("GKE nodes of stack " + b.google.Stack),
	}, b.options)
	if err != nil {
		return nil, nil, err
	}

	var grants []pulumi.Resource
	for _, role := range []string{
		"container.defaultNodeServiceAccount", // logs and metrics
		"artifactregistry.reader",             // the operator's image, and the project's own
		"serviceusage.serviceUsageConsumer",   // image streaming
	} {
		grant, err := projects.NewIAMMember(b.ctx, "nodes-"+role, &projects.IAMMemberArgs{
			Project: b.project, Role: pulumi.String("roles/" + role), Member: account.Member,
		}, b.options)
		if err != nil {
			return nil, nil, err
		}
		grants = append(grants, grant)
	}
	return account, grants, nil
}

// letMembersSignIn lets teams' members connect to the cluster. Their rights inside it come from RBAC, by namespace.
func (b *builder) letMembersSignIn() error {
	for _, member := range iamMembers(b.plan.Namespaces...) {
		_, err := projects.NewIAMMember(b.ctx, "sign-in-"+member, &projects.IAMMemberArgs{
			Project: b.project, Role: pulumi.String("roles/container.clusterViewer"), Member: pulumi.String(member),
			// The title makes the binding this stack's own, so that destroying dev locks no one out of prod.
			Condition: projects.IAMMemberConditionArgs{Title: pulumi.String(b.google.Prefix), Expression: alwaysTrue},
		}, b.options)
		if err != nil {
			return err
		}
	}
	return nil
}

// iamMembers lists the namespaces' members once each. IAM ignores an address's letter case.
func iamMembers(namespaces ...settings.Namespace) (members []string) {
	for _, namespace := range namespaces {
		for _, member := range namespace.Members {
			member.Address = strings.ToLower(member.Address)
			members = append(members, member.String())
		}
	}
	slices.Sort(members)
	return slices.Compact(members)
}
