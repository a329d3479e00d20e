package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/internal/stacktest"
)

const inTheirVPC = "network: {name: company, subnet: ml-us-central1, podRange: ml-pods, serviceRange: ml-services, "

func TestAnExistingVPCIsUsedAndNothingOfItIsMade(t *testing.T) {
	graph := graphOf(t, inTheirVPC+"}")
	for _, kind := range []string{"Network", "Subnetwork", "Router", "RouterNat", "SubnetworkIAMMember"} {
		assert.Empty(t, graph.All(kind), kind)
	}
	assert.Equal(t, "projects/test-project/regions/us-central1/subnetworks/ml-us-central1", gke(graph).Input("subnetwork"))
	assert.JSONEq(t, `{"clusterSecondaryRangeName": "ml-pods", "servicesSecondaryRangeName": "ml-services"}`, gke(graph).JSON("ipAllocationPolicy"))
}

func TestASharedVPCsGrantsAndNATComeBeforeTheCluster(t *testing.T) {
	graph := graphOf(t, inTheirVPC+"project: host-project, nat: true}")
	inHost := map[string]int{}
	for _, resource := range graph.Resources {
		if resource.Input("project") == "host-project" {
			inHost[resource.Kind()]++
			assert.True(t, graph.DependsOn(gke(graph), resource), resource.Name)
			assert.Equal(t, resource.Input("role") != nil, resource.Input("condition.title") != nil, "a destroy would take the grant from the project's other stacks")
		}
	}
	assert.Equal(t, map[string]int{"SubnetworkIAMMember": 2, "IAMMember": 2, "Router": 1, "RouterNat": 1}, inHost)
	assert.Equal(t, "LIST_OF_SUBNETWORKS", graph.All("RouterNat")[0].Input("sourceSubnetworkIpRangesToNat"), "other subnets must get no way out")

	for _, resource := range graphOf(t, inTheirVPC+"project: host-project, grantAccess: false}").Resources {
		assert.NotEqual(t, "host-project", resource.Input("project"), resource.Name)
	}
}

func TestAClusterThatMustBeRebuiltGetsAVPCBesideTheOldOne(t *testing.T) {
	names := map[any]bool{}
	configs := []string{"", "clusterName: a", "clusterName: b", "network: {podCidr: 10.128.0.0/14}", "network: {controlPlaneCidr: 10.99.0.0/28}"}
	for _, config := range configs {
		graph := graphOf(t, config)
		names[graph.All("Network")[0].Input("name")] = true
		require.True(t, gke(graph).DeleteBeforeReplaceDefined && !gke(graph).DeleteBeforeReplace)
	}
	assert.Len(t, names, len(configs))
	graphOf(t, "network: {nodeCidr: 10.16.0.0/20}\nlabels: {a: b}").Get("Network", "us-central1-a")
}

func TestACompanysSettingsReachTheCluster(t *testing.T) {
	graph := graphOf(t, stacktest.StackFile(t, "../examples/company.yaml"))
	for path, want := range map[string]string{
		"name": `"ml-platform"`, "releaseChannel.channel": `"STABLE"`, "costManagementConfig.enabled": "true",
		"authenticatorGroupsConfig.securityGroup":    `"gke-security-groups@example.com"`,
		"privateClusterConfig.enablePrivateEndpoint": "true", "privateClusterConfig.masterIpv4CidrBlock": `"10.99.0.0/28"`,
		"maintenancePolicy.recurringWindow": `{"startTime": "2024-01-01T22:00:00Z", "endTime": "2024-01-02T04:00:00Z", "recurrence": "FREQ=WEEKLY;BYDAY=SU,SA"}`,
	} {
		assert.JSONEq(t, want, gke(graph).JSON(path), path)
	}
	assert.Equal(t, "4200", gke(graph).Input("resourceLabels.cost-center"))
	for _, resource := range append(graph.All("Bucket"), graph.All("Repository")...) {
		assert.Equal(t, gke(graph).Input("resourceLabels"), resource.Input("labels"), resource.Name)
	}
	assert.Equal(t, "group:research@example.com", graph.Get("BucketIAMMember", "team-research/group:research@example.com").Input("member"))
}

func TestAPrivateEndpointIsNotOpenedToEveryAddress(t *testing.T) {
	assert.NotRegexp(t, `0\.0\.0\.0|true`, gke(graphOf(t, "network: {privateEndpoint: true}")).JSON("masterAuthorizedNetworksConfig"))
}
