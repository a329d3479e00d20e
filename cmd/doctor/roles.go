package main

import (
	"fmt"
	"slices"
	"strings"

	"gke-gpu-platform/settings"
)

type binding struct {
	Role      string
	Members   []string
	Condition *struct{}
}

type policy struct{ Bindings []binding }

// policyOf gives a project's bindings, with those that it inherits if the account may read them.
func policyOf(project string) (merged policy, err error) {
	var ancestors []struct{ Policy policy }
	if gcloud(&ancestors, "projects", "get-ancestors-iam-policy", project) != nil {
		err = gcloud(&merged, "projects", "get-iam-policy", project)
		return merged, err
	}
	for _, ancestor := range ancestors {
		merged.Bindings = append(merged.Bindings, ancestor.Policy.Bindings...)
	}
	return merged, nil
}

// gives says whether the member has one of the roles for certain. If not, perhaps lists the ways in which it still might,
// since gcloud shows neither who is in a group nor what a condition or a custom role comes to.
func (p policy) gives(member string, roles ...string) (certain bool, perhaps []string) {
	_, domain, _ := strings.Cut(member, "@")
	isMember := func(other string) bool {
		return strings.EqualFold(other, member) || strings.EqualFold(other, "domain:"+domain)
	}
	for _, b := range p.Bindings {
		hasRole, hasMember := slices.Contains(roles, b.Role), slices.ContainsFunc(b.Members, isMember)
		switch {
		case hasRole && hasMember && b.Condition == nil:
			return true, nil
		case hasRole && hasMember:
			perhaps = append(perhaps, "a binding with a condition")
		case hasMember && !strings.HasPrefix(b.Role, "roles/"):
			perhaps = append(perhaps, b.Role)
		case hasRole:
			perhaps = append(perhaps, slices.DeleteFunc(slices.Clone(b.Members), func(other string) bool { return !strings.HasPrefix(other, "group:") })...)
		}
	}
	return false, perhaps
}

// widerRoles has, for a role that the stack needs, the others that allow as much. roles/owner always does.
var widerRoles = map[string][]string{
	"compute.loadBalancerAdmin": {"compute.securityAdmin", "compute.admin", "editor"},
	"compute.networkAdmin":      {"compute.admin", "editor"},
	"compute.networkViewer":     {"compute.networkUser", "compute.networkAdmin", "compute.viewer", "compute.admin", "viewer", "editor"},
	"compute.networkUser":       {"compute.admin", "editor"},
	"compute.securityAdmin":     {"compute.admin", "editor"},
	"compute.admin":             {"iam.securityAdmin"},
	"iam.serviceAccountUser":    {"editor"},
	"monitoring.editor":         {"monitoring.admin", "editor"},
	"billing.costsManager":      {"billing.admin"},

	"serviceusage.serviceUsageAdmin":  {"editor"},
	"resourcemanager.projectIamAdmin": {"iam.securityAdmin"},
}

// require checks one role, given without "roles/". remedy is the command that grants it.
func (d *doctor) require(in policy, where, member, role, remedy string) {
	var roles []string
	for _, name := range append([]string{role, "owner"}, widerRoles[role]...) {
		roles = append(roles, "roles/"+name)
	}
	_, address, _ := strings.Cut(member, ":")
	what := "roles/" + role + " on " + where
	switch certain, perhaps := in.gives(member, roles...); {
	case certain:
		d.pass("%s has %s", address, what)
	case len(perhaps) > 0:
		d.doubt(address+" has "+what+" only if it comes through "+strings.Join(perhaps, " or "), "if not: "+remedy)
	default:
		d.fail(address+" lacks "+what, remedy)
	}
}

func (d *doctor) member() string {
	if strings.HasSuffix(d.account, ".gserviceaccount.com") {
		return "serviceAccount:" + d.account
	}
	return "user:" + d.account
}

// requireOwn checks the signed-in account's roles on a project.
func (d *doctor) requireOwn(in policy, project string, roles ...string) {
	for _, role := range roles {
		d.require(in, project, d.member(), role,
			fmt.Sprintf("gcloud projects add-iam-policy-binding %s --condition None --role roles/%s --member %s", project, role, d.member()))
	}
}

// neededRoles are those that docs/administrators/google-cloud.md lists.
func (d *doctor) neededRoles() []string {
	roles := []string{
		"serviceusage.serviceUsageAdmin", "compute.networkAdmin", "container.admin", "iam.serviceAccountAdmin", "iam.serviceAccountUser",
		"resourcemanager.projectIamAdmin", "storage.admin", "artifactregistry.admin",
	}
	if d.Monitoring != nil || d.Budget != nil && len(d.Budget.AlertEmails) > 0 {
		roles = append(roles, "monitoring.editor")
	}
	if d.isPublic {
		roles = append(roles, "compute.loadBalancerAdmin")
	}
	return roles
}

func (d *doctor) checkRoles() {
	if project, err := policyOf(d.Project); err != nil {
		// The stack has to read and change this very policy.
		d.fail(fmt.Sprintf("the roles on %s can't be read: %v", d.Project, err), "ask an owner for the roles in docs/administrators/google-cloud.md")
	} else {
		d.requireOwn(project, d.Project, d.neededRoles()...)
	}
	if d.Budget == nil {
		return
	}
	var account policy
	id := d.Budget.BillingAccount
	remedy := fmt.Sprintf("gcloud billing accounts add-iam-policy-binding %s --role roles/billing.costsManager --member %s", id, d.member())
	if err := gcloud(&account, "billing", "accounts", "get-iam-policy", id); err != nil {
		d.doubt(fmt.Sprintf("the roles on billing account %s can't be read: %v", id, err), "if you may not make budgets there: "+remedy)
	} else {
		d.require(account, "billing account "+id, d.member(), "billing.costsManager", remedy)
	}
}

// checkHostRoles checks that the account may make GKE's grants in a Shared VPC's host, or else that an administrator has.
func (d *doctor) checkHostRoles(host *settings.ExistingNetwork) {
	grants := settings.HostGrants(d.projectNumber)
	project, err := policyOf(host.Project)
	if err != nil {
		var commands []string
		for _, grant := range grants {
			commands = append(commands, "\n        "+grant.Command(d.Google))
		}
		problem := fmt.Sprintf("the roles on %s can't be read: %v", host.Project, err)
		if host.GrantAccess {
			d.fail(problem, "pulumi config set --path network.grantAccess false, and have its administrator run:"+strings.Join(commands, ""))
		} else {
			d.doubt(problem, "make sure that its administrator has run:"+strings.Join(commands, ""))
		}
		return
	}
	if !d.Network.WithoutNAT {
		d.requireOwn(project, host.Project, "compute.networkAdmin")
	}
	if host.GrantAccess {
		d.requireOwn(project, host.Project, "compute.admin", "resourcemanager.projectIamAdmin")
		return
	}
	var subnet policy
	if err := gcloud(&subnet, "compute", "networks", "subnets", "get-iam-policy", host.Subnet, "--project", host.Project, "--region", d.Region); err != nil {
		d.doubt(fmt.Sprintf("the roles on subnet %s can't be read, so only the project's count below: %v", host.Subnet, err), "ask its administrator")
	}
	withSubnet := policy{slices.Concat(project.Bindings, subnet.Bindings)}
	d.requireOwn(withSubnet, host.Project, "compute.networkViewer")
	for _, grant := range grants {
		in := project
		if grant.OnSubnet {
			in = withSubnet
		}
		d.require(in, host.Project, grant.Member, strings.TrimPrefix(grant.Role, "roles/"), grant.Command(d.Google))
	}
}
