package cluster

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/compute"
	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/organizations"
	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/projects"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/settings"
)

// lookUpSubnet holds the config to the existing subnet as Google has it, in a preview too.
func lookUpSubnet(ctx *pulumi.Context, plan *settings.Plan) error {
	existing := plan.Google.Network.Existing
	found, err := compute.LookupSubnetwork(ctx, &compute.LookupSubnetworkArgs{Project: &existing.Project, Region: &plan.Google.Region, Name: &existing.Subnet})
	if err != nil {
		return settings.Problems{{Key: "network.subnet", Message: whyNoSubnet(ctx, plan.Google, err)}}
	}
	subnet := settings.Subnet{
		Network: path.Base(found.Network), Range: found.IpCidrRange, SecondaryRanges: map[string]string{}, PrivateGoogleAccess: found.PrivateIpGoogleAccess,
	}
	for _, secondary := range found.SecondaryIpRanges {
		subnet.SecondaryRanges[secondary.RangeName] = secondary.IpCidrRange
	}
	warnings, err := plan.UseSubnet(subnet)
	for _, warning := range warnings {
		err = errors.Join(err, ctx.Log.Warn(warning, nil))
	}
	return err
}

func whyNoSubnet(ctx *pulumi.Context, google *settings.Google, cause error) string {
	existing := google.Network.Existing
	// Someone who may use just one subnet may not read the VPC, and then gets the general message.
	if vpc, err := compute.LookupNetwork(ctx, &compute.LookupNetworkArgs{Project: &existing.Project, Name: existing.Name}); err == nil {
		for _, link := range vpc.SubnetworksSelfLinks {
			// A link ends in regions/REGION/subnetworks/NAME.
			if region := path.Base(path.Dir(path.Dir(link))); path.Base(link) == existing.Subnet && region != google.Region {
				return fmt.Sprintf("%q is in %s, but the cluster is in %s; use a subnet there, or change gcp:zone or gcp:region", existing.Subnet, region, google.Region)
			}
		}
	}
	return fmt.Sprintf("%q was not found in %s of project %s; check the name and network.project, and that you have roles/compute.networkViewer there. Google says: %v",
		existing.Subnet, google.Region, existing.Project, cause)
}

func (b *builder) existingNetwork() (n network, err error) {
	existing := b.google.Network.Existing
	n = network{
		project: pulumi.String(existing.Project), podRange: pulumi.String(existing.PodRange), serviceRange: pulumi.String(existing.ServiceRange),
		vpc:    pulumi.String("projects/" + existing.Project + "/global/networks/" + existing.Name),
		subnet: pulumi.String("projects/" + existing.Project + "/regions/" + b.google.Region + "/subnetworks/" + existing.Subnet),
	}
	if existing.Shared {
		n.ready, err = b.letGKEUseHost(n)
	}
	return n, err
}

// letGKEUseHost makes GKE's grants in a Shared VPC's host project, and says how an administrator would make them instead.
func (b *builder) letGKEUseHost(n network) (made []pulumi.Resource, err error) {
	project, err := organizations.LookupProject(b.ctx, &organizations.LookupProjectArgs{ProjectId: &b.google.Project})
	if err != nil {
		return nil, fmt.Errorf("reading the number of project %s, after which GKE's accounts are named: %w", b.google.Project, err)
	}
	existing, grants := b.google.Network.Existing, settings.HostGrants(project.Number)
	advice := []string{"GKE needs these grants in " + existing.Project + ", which network.grantAccess leaves to an administrator:"}
	if existing.GrantAccess {
		advice = []string{"The stack makes these grants in " + existing.Project + ". If you may not (error 403), have an administrator make them, and set network.grantAccess to false:"}
	}
	for _, grant := range grants {
		advice = append(advice, "  "+grant.Command(b.google))
	}
	if err := b.ctx.Log.Info(strings.Join(advice, "\n"), nil); err != nil || !existing.GrantAccess {
		return nil, err
	}

	// Every stack of the project needs the same grants, and an administrator may have made them too. With a title of
	// its own, this stack's binding is the only one that its destroy removes. See alwaysTrue.
	title := pulumi.String(b.google.Prefix)
	for _, grant := range grants {
		var binding pulumi.Resource
		role, member := pulumi.String(grant.Role), pulumi.String(grant.Member)
		if grant.OnSubnet {
			binding, err = compute.NewSubnetworkIAMMember(b.ctx, grant.Name, &compute.SubnetworkIAMMemberArgs{
				Project: n.project, Region: pulumi.String(b.google.Region), Subnetwork: pulumi.String(existing.Subnet), Role: role, Member: member,
				Condition: compute.SubnetworkIAMMemberConditionArgs{Title: title, Expression: alwaysTrue},
			}, b.options)
		} else {
			binding, err = projects.NewIAMMember(b.ctx, grant.Name, &projects.IAMMemberArgs{
				Project: n.project, Role: role, Member: member, Condition: projects.IAMMemberConditionArgs{Title: title, Expression: alwaysTrue},
			}, b.options)
		}
		if err != nil {
			return nil, err
		}
		made = append(made, binding)
	}
	return made, nil
}
