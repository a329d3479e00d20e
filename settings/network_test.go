package settings_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/internal/stacktest"
	"gke-gpu-platform/settings"
)

func existingNetwork(moreKeys string) string {
	return "network: {name: company, podRange: pods, serviceRange: services, " + moreKeys + "}\n"
}

func TestANetworkThatCannotWorkIsRefused(t *testing.T) {
	assertRefusals(t, []refusal{
		{`network: {podCidr: 10.16.0.0/16}`, "network.podCidr", `overlaps "10.16.0.0/20" of network.nodeCidr`},
		{`network: {controlPlaneCidr: 10.16.0.0/28}`, "network.controlPlaneCidr", "overlaps"},
		{`network: {nodeCidr: 172.17.0.0/20}`, "network.nodeCidr", "a GKE cluster can't use"},
		{`network: {nodeCidr: 10.1.0.1/20}`, "network.nodeCidr", `"10.1.0.0/20"`},
		{`network: {nodeCidr: 10.1.0.0/29}`, "network.nodeCidr", "room for 3 nodes, but the pools need 6: 2 GPU nodes at maxNodes, 3 system nodes and 1 for upgrades; use a /28"},
		{"maxNodes: 13\nnetwork: {podCidr: 10.1.0.0/20}", "network.podCidr", "room for 16 nodes, but the pools need 17"},
		{`network: {podCidr: 10.1.0.0/25}`, "network.podCidr", "room for 0 nodes"},
		{`network: {serviceCidr: 10.2.0.0/15}`, "network.serviceCidr", "from a /16 to a /28"},
		{`network: {controlPlaneCidr: 10.1.0.0/24}`, "network.controlPlaneCidr", "is not a /28"},
		{"network: {privateEndpoint: true}\nauthorizedNetworks: 203.0.113.0/24", "authorizedNetworks", "is a public range"},

		{existingNetwork(""), "network.subnet", "is not set"},
		{existingNetwork("subnet: 10.0.0.0/20"), "network.subnet", "not the addresses"},
		{existingNetwork("subnet: projects/host-project/regions/europe-west4/subnetworks/ml"), "network.subnet", "another region than the cluster's, us-central1"},
		{existingNetwork("project: other-project, subnet: projects/host-project/regions/us-central1/subnetworks/ml"), "network.subnet", "the same project throughout"},
		{existingNetwork("subnet: ml, podCidr: 10.0.0.0/14"), "network.podCidr", "has ranges of its own"},
		{`network: {name: a, subnet: b, podRange: c, serviceRange: c}`, "network.serviceRange", "a secondary range each"},
	})
}

func TestRangesThatAreJustLargeEnoughPass(t *testing.T) {
	plan := stacktest.Plan(t, "maxNodes: 12\nnetwork: {podCidr: 10.1.0.0/20, nodeCidr: 10.2.0.0/27}")
	assert.Equal(t, settings.Ranges{Nodes: "10.2.0.0/27", Pods: "10.1.0.0/20", Services: settings.ServiceCIDR, ControlPlane: settings.ControlPlaneCIDR}, plan.Google.Network.Ranges())
	assert.Equal(t, []string{"10.2.0.0/27"}, plan.Target().NodeRanges)
	// The largest stack that the first release took.
	stacktest.Plan(t, "gcp:region: us-central1\nmaxNodes: 1000\npools: {a: {maxNodes: 1000}, b: {maxNodes: 1000}, c: {maxNodes: 1000}}")
}

func TestASubnetsURLMeansTheSameAsItsNameAndProject(t *testing.T) {
	byURL := stacktest.Plan(t, existingNetwork("subnet: 'https://www.googleapis.com/compute/v1/projects/host-project/regions/us-central1/subnetworks/ml'"))
	byName := stacktest.Plan(t, existingNetwork("subnet: ml, project: host-project"))
	assert.Equal(t, byName.Google.Network, byURL.Google.Network)
	assert.True(t, byName.Google.Network.Existing.Shared)
	assert.False(t, stacktest.Plan(t, existingNetwork("subnet: ml, project: test-project")).Google.Network.Existing.Shared)
}

func TestNATIsCountedOnlyWhereTheStackMakesOne(t *testing.T) {
	own := stacktest.Plan(t, "").Cost.Running
	assert.Equal(t, own, stacktest.Plan(t, existingNetwork("subnet: ml, nat: true")).Cost.Running)
	assert.Less(t, stacktest.Plan(t, existingNetwork("subnet: ml")).Cost.Running, own)
}

func TestTheConfigIsHeldToTheSubnetAsGoogleHasIt(t *testing.T) {
	use := func(change func(*settings.Subnet)) (*settings.Plan, []string, error) {
		subnet := settings.Subnet{
			Network: "company", Range: "10.8.0.0/24", PrivateGoogleAccess: true,
			SecondaryRanges: map[string]string{"pods": "10.9.0.0/20", "services": "10.10.0.0/24"},
		}
		change(&subnet)
		plan := stacktest.Plan(t, existingNetwork("subnet: ml, controlPlaneCidr: 10.99.0.0/28"))
		warnings, err := plan.UseSubnet(subnet)
		return plan, warnings, err
	}
	for says, change := range map[string]func(*settings.Subnet){
		"network.name: subnet ml is in the VPC other":               func(s *settings.Subnet) { s.Network = "other" },
		"network.podRange: subnet ml has no secondary range; have":  func(s *settings.Subnet) { s.SecondaryRanges = nil },
		`network.podRange: subnet ml has no secondary range "pods"`: func(s *settings.Subnet) { delete(s.SecondaryRanges, "pods") },
		`network.podRange: "10.9.0.0/22" has room for 4 nodes`:      func(s *settings.Subnet) { s.SecondaryRanges["pods"] = "10.9.0.0/22" },
		`network.subnet: "10.8.0.0/29" has room for 3 nodes`:        func(s *settings.Subnet) { s.Range = "10.8.0.0/29" },
		"overlaps the subnet's range other, 10.99.0.0/16":           func(s *settings.Subnet) { s.SecondaryRanges["other"] = "10.99.0.0/16" },
	} {
		_, _, err := use(change)
		assert.ErrorContains(t, err, says)
	}

	plan, warnings, err := use(func(s *settings.Subnet) { s.PrivateGoogleAccess = false })
	require.NoError(t, err)
	assert.Contains(t, strings.Join(warnings, "\n"), "--enable-private-ip-google-access")
	assert.Equal(t, []string{"10.8.0.0/24"}, plan.Target().NodeRanges, "the network policies must let in this subnet, and not the default one")
}
