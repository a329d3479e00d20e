package cluster

import (
	"crypto/sha256"
	"fmt"

	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/compute"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/settings"
)

// network is what the cluster needs to know of its VPC, whoever made it.
type network struct {
	project                pulumi.String
	vpc, subnet            pulumi.StringInput
	podRange, serviceRange pulumi.String
	ready                  []pulumi.Resource // what must be in place for as long as the cluster is
}

func (b *builder) network() (n network, err error) {
	if b.google.Network.Existing != nil {
		n, err = b.existingNetwork()
	} else {
		n, err = b.ownNetwork()
	}
	if err != nil || b.google.Network.WithoutNAT {
		return n, err
	}
	nat, err := b.nat(n)
	n.ready = append(n.ready, nat)
	return n, err
}

// networkNames names the network's resources, in the state and on Google Cloud, after all that makes the cluster another one.
// A cluster that has to be rebuilt is then built beside the old one, in a VPC of its own. Deleting the old one first
// does not work: Pulumi closes the Kubernetes provider before it has deleted the objects.
func (b *builder) networkNames() (inState string, onGoogle pulumi.String) {
	inState = b.google.Location
	var shape []string
	if existing := b.google.Network.Existing; existing != nil {
		shape = []string{existing.Project, existing.Name, existing.Subnet}
	} else if ranges := b.google.Network.Ranges(); ranges != settings.DefaultRanges || b.google.ClusterName != "" {
		shape = []string{ranges.Nodes, ranges.Pods, ranges.Services, ranges.ControlPlane, b.google.ClusterName}
	}
	if shape != nil {
		inState += fmt.Sprintf("-%.3x", sha256.Sum256(fmt.Append(nil, shape)))
	}
	return inState, pulumi.String(b.google.Prefix + "-" + inState)
}

func (b *builder) ownNetwork() (network, error) {
	resource, name := b.networkNames()
	n, ranges := network{project: b.project, podRange: "pods", serviceRange: "services"}, b.google.Network.Ranges()
	vpc, err := compute.NewNetwork(b.ctx, resource, &compute.NetworkArgs{
		Project: b.project, Name: name, AutoCreateSubnetworks: pulumi.Bool(false),
	}, b.options)
	if err != nil {
		return n, err
	}
	subnet, err := compute.NewSubnetwork(b.ctx, resource, &compute.SubnetworkArgs{
		Project: b.project, Name: name, Region: pulumi.String(b.google.Region), Network: vpc.ID(),
		IpCidrRange: pulumi.String(ranges.Nodes),
		SecondaryIpRanges: compute.SubnetworkSecondaryIpRangeArray{
			compute.SubnetworkSecondaryIpRangeArgs{RangeName: n.podRange, IpCidrRange: pulumi.String(ranges.Pods)},
			compute.SubnetworkSecondaryIpRangeArgs{RangeName: n.serviceRange, IpCidrRange: pulumi.String(ranges.Services)},
		},
		// Image streaming on private nodes needs Private Google Access.
		PrivateIpGoogleAccess: pulumi.Bool(true),
	}, b.options)
	if err != nil {
		return n, err
	}
	n.vpc, n.subnet = vpc.ID(), subnet.ID()
	return n, nil
}

func (b *builder) nat(n network) (pulumi.Resource, error) {
	resource, name := b.networkNames()
	region := pulumi.String(b.google.Region)
	router, err := compute.NewRouter(b.ctx, resource, &compute.RouterArgs{Project: n.project, Name: name, Region: region, Network: n.vpc}, b.options)
	if err != nil {
		return nil, err
	}
	args := &compute.RouterNatArgs{
		Project: n.project, Name: name, Region: region, Router: router.Name,
		NatIpAllocateOption:           pulumi.String("AUTO_ONLY"),
		SourceSubnetworkIpRangesToNat: pulumi.String("ALL_SUBNETWORKS_ALL_IP_RANGES"),
		// A node's fixed 64 ports run out when a model is downloaded over many connections.
		EnableDynamicPortAllocation:      pulumi.Bool(true),
		EnableEndpointIndependentMapping: pulumi.Bool(false),
	}
	if b.google.Network.Existing != nil {
		// The VPC's other subnets get no way out that they did not have.
		args.SourceSubnetworkIpRangesToNat = pulumi.String("LIST_OF_SUBNETWORKS")
		args.Subnetworks = compute.RouterNatSubnetworkArray{
			compute.RouterNatSubnetworkArgs{Name: n.subnet, SourceIpRangesToNats: pulumi.ToStringArray([]string{"ALL_IP_RANGES"})},
		}
	}
	return compute.NewRouterNat(b.ctx, resource, args, b.options)
}
