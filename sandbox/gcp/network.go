package gcp

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"gke-gpu-platform/sandbox/cloud"
)

// lookUp answers getNetwork or getSubnetwork, whose arguments make up the resource's ID.
func (a account) lookUp(resourceType string, args cloud.Props) (cloud.Props, error) {
	id := kinds[resourceType].idOf(args)
	found, err := a.Cloud().Get(resourceType, id)
	if found == nil {
		return nil, errors.Join(fmt.Errorf("gcp stand-in: %s not found", id), err)
	}
	if resourceType == cloud.Subnetwork {
		found["network"] = selfLinkPrefix + found.Text("network")
		return found, nil
	}
	subnets, err := a.Cloud().List(cloud.Subnetwork)
	var links []any
	for _, subnet := range subnets {
		if subnet.Props["network"] == id {
			links = append(links, selfLinkPrefix+subnet.ID)
		}
	}
	found["subnetworksSelfLinks"] = links
	return found, err
}

// rangesOf gives a subnet's ranges by name. The primary one has no name.
func rangesOf(subnet cloud.Props) map[string]netip.Prefix {
	ranges := map[string]netip.Prefix{}
	ranges[""], _ = netip.ParsePrefix(subnet.Text("ipCidrRange"))
	for i := range subnet.List("secondaryIpRanges") {
		secondary := subnet.Object(fmt.Sprint("secondaryIpRanges.", i))
		ranges[secondary.Text("rangeName")], _ = netip.ParsePrefix(secondary.Text("ipCidrRange"))
	}
	return ranges
}

func checkSubnet(subnet cloud.Props) error {
	ranges := rangesOf(subnet)
	for name, one := range ranges {
		for otherName, other := range ranges {
			if name != otherName && one.Overlaps(other) {
				return fmt.Errorf("error 400: the subnetwork's ranges %s and %s overlap", one, other)
			}
		}
	}
	return nil
}

// checkClusterNetwork refuses a cluster whose subnet, ranges or grants in a Shared VPC's host are not as GKE needs them.
func (a account) checkClusterNetwork(cluster cloud.Props, all []cloud.Resource) error {
	id := cluster.Text("subnetwork")
	if id == "" {
		return nil
	}
	subnet, err := a.Cloud().Get(cloud.Subnetwork, id)
	if subnet == nil || subnet["network"] != cluster["network"] || !strings.HasPrefix(cluster.Text("location")+"-", subnet.Text("region")+"-") {
		return errors.Join(fmt.Errorf("error 400: network %s has no subnetwork %s in the cluster's region", cluster["network"], id), err)
	}
	const podRange, serviceRange, controlPlaneRange = "ipAllocationPolicy.clusterSecondaryRangeName", "ipAllocationPolicy.servicesSecondaryRangeName", "privateClusterConfig.masterIpv4CidrBlock"
	for _, name := range []string{cluster.Text(podRange), cluster.Text(serviceRange)} {
		if _, exists := rangesOf(subnet)[name]; !exists {
			return fmt.Errorf("error 400: secondary range %q does not exist in %s", name, id)
		}
	}
	controlPlane, _ := netip.ParsePrefix(cluster.Text(controlPlaneRange))
	for _, other := range all {
		if other.Props["network"] != cluster["network"] {
			continue
		}
		if other.Props["subnetwork"] == id && other.Props.Text(serviceRange) == cluster.Text(serviceRange) {
			return fmt.Errorf("error 400: secondary range %q is already used by %s", cluster.Text(serviceRange), other.ID)
		}
		taken := rangesOf(other.Props)
		taken[controlPlaneRange], _ = netip.ParsePrefix(other.Props.Text(controlPlaneRange))
		for _, prefix := range taken {
			if prefix.Overlaps(controlPlane) {
				return fmt.Errorf("error 400: the control plane's range %s overlaps %s of %s", controlPlane, prefix, other.ID)
			}
		}
	}
	return checkHostGrants(cluster.Text("project"), subnet, all)
}

// checkHostGrants follows GKE's page on Shared VPC.
func checkHostGrants(project string, subnet cloud.Props, all []cloud.Resource) error {
	if subnet["project"] == project {
		return nil
	}
	robot := "serviceAccount:service-" + projectNumber(project) + "@container-engine-robot.iam.gserviceaccount.com"
	for _, needed := range [][2]string{
		{robot, "roles/compute.networkUser"}, {robot, "roles/container.hostServiceAgentUser"}, {robot, "roles/compute.securityAdmin"},
		{"serviceAccount:" + projectNumber(project) + "@cloudservices.gserviceaccount.com", "roles/compute.networkUser"},
	} {
		if !slices.ContainsFunc(all, func(grant cloud.Resource) bool {
			onSubnet := grant.Props["subnetwork"] == subnet["name"] && needed[1] == "roles/compute.networkUser"
			return grant.Props["project"] == subnet["project"] && grant.Props["member"] == needed[0] && grant.Props["role"] == needed[1] &&
				(grant.Type == cloud.ProjectMember || onSubnet)
		}) {
			return fmt.Errorf("error 403: %s lacks %s in the host project %s", needed[0], needed[1], subnet["project"])
		}
	}
	return nil
}
