package cluster

import (
	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/compute"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/settings"
)

const podRange, serviceRange = "pods", "services"

type network struct {
	vpc    *compute.Network
	subnet *compute.Subnetwork
	nat    *compute.RouterNat
}

// network names its resources after the location, so a cluster that moves is built beside the old one, in a VPC of its own.
// Deleting the old one first does not work: Pulumi closes the Kubernetes provider before it has deleted the objects.
func (b *builder) network() (n network, err error) {
	location := b.google.Location
	name, region := pulumi.String(b.google.Prefix+"-"+location), pulumi.String(b.google.Region)

	n.vpc, err = compute.NewNetwork(b.ctx, location, &compute.NetworkArgs{
		Project: b.project, Name: name, AutoCreateSubnetworks: pulumi.Bool(false),
	}, b.options)
	if err != nil {
		return n, err
	}

	n.subnet, err = compute.NewSubnetwork(b.ctx, location, &compute.SubnetworkArgs{
		Project: b.project, Name: name, Region: region, Network: n.vpc.ID(),
		IpCidrRange: pulumi.String(settings.NodeCIDR),
		SecondaryIpRanges: compute.SubnetworkSecondaryIpRangeArray{
			compute.SubnetworkSecondaryIpRangeArgs{RangeName: pulumi.String(podRange), IpCidrRange: pulumi.String(settings.PodCIDR)},
			compute.SubnetworkSecondaryIpRangeArgs{RangeName: pulumi.String(serviceRange), IpCidrRange: pulumi.String(settings.ServiceCIDR)},
		},
		// Image streaming on private nodes needs Private Google Access.
		PrivateIpGoogleAccess: pulumi.Bool(true),
	}, b.options)
	if err != nil {
		return n, err
	}

	router, err := compute.NewRouter(b.ctx, location, &compute.RouterArgs{
		Project: b.project, Name: name, Region: region, Network: n.vpc.ID(),
	}, b.options)
	if err != nil {
		return n, err
	}
	n.nat, err = compute.NewRouterNat(b.ctx, location, &compute.RouterNatArgs{
		Project: b.project, Name: name, Region: region, Router: router.Name,
		NatIpAllocateOption:           pulumi.String("AUTO_ONLY"),
		SourceSubnetworkIpRangesToNat: pulumi.String("ALL_SUBNETWORKS_ALL_IP_RANGES"),
		// A node's fixed 64 ports run out when a model is downloaded over many connections.
		EnableDynamicPortAllocation:      pulumi.Bool(true),
		EnableEndpointIndependentMapping: pulumi.Bool(false),
	}, b.options)
	return n, err
}
