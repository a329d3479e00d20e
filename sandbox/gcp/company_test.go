package gcp

import (
	"strings"
	"testing"

	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/cloud"
)

func mustCreate(t *testing.T, p *provider, resourceType, text string) *rpc.CreateResponse {
	made, err := create(t, p, resourceType, text)
	require.NoError(t, err)
	return made
}

func withAPIs(t *testing.T) *provider {
	p := newProvider(t)
	for _, api := range []string{"compute", "container", "monitoring", "billingbudgets"} {
		mustCreate(t, p, cloud.Service, "{project: p, service: "+api+".googleapis.com}")
	}
	return p
}

func TestWhatGoogleRefusesIsRefused(t *testing.T) {
	p := withAPIs(t)
	require.NoError(t, p.account.Cloud().Put(cloud.Resource{Type: cloud.Subnetwork, ID: "subnet", Props: props(t, `{project: host, region: us-central1,
	  network: vpc, ipCidrRange: 10.0.0.0/24, secondaryIpRanges: [{rangeName: pods, ipCidrRange: 10.1.0.0/16}, {rangeName: services, ipCidrRange: 10.2.0.0/24}]}`).AsMap()}))
	const inSubnet = "network: vpc, subnetwork: subnet, ipAllocationPolicy: {clusterSecondaryRangeName: pods, servicesSecondaryRangeName: "
	policyOn := func(query string) string {
		return `conditions: [{conditionPrometheusQueryLanguage: {query: '` + query + `'}}]`
	}
	for _, c := range []struct{ resourceType, fields, refusal string }{
		{cloud.AlertPolicy, policyOn(`max by (node) (DCGM_FI_DEV_GPU_UTIL{a="b"}) < 1`), "DCGM_FI_DEV_GPU_UTIL is invalid: it has never been written"},
		{cloud.AlertPolicy, policyOn(`ALERTS{alertname="RunFailed"}`), "ALERTS is invalid"},
		{cloud.AlertPolicy, policyOn(`vector(1)`) + ", notificationChannels: [gone]", "no notification channel gone"},
		{cloud.Budget, "billingAccount: a, amount: {specifiedAmount: {units: '1'}}", "userProjectOverride"},
		{cloud.Dashboard, "dashboardJson: '{}'", "displayName"},
		{cloud.Bucket, "name: b, labels: {Owner: a}", "invalid label"},
		{cloud.Bucket, "name: b, labels: {" + strings.Repeat("k", 64) + ": a}", "invalid label"},
		{cloud.Bucket, "name: b, labels: {owner: " + strings.Repeat("v", 64) + "}", "invalid label"},
		{cloud.Subnetwork, "ipCidrRange: 10.0.0.0/8, secondaryIpRanges: [{rangeName: a, ipCidrRange: 10.1.0.0/16}]", "overlap"},

		{cloud.Cluster, "authenticatorGroupsConfig: {securityGroup: admins@example.com}", "not named gke-security-groups"},
		{cloud.Cluster, "privateClusterConfig: {enablePrivateEndpoint: true}, masterAuthorizedNetworksConfig: {cidrBlocks: [{cidrBlock: 0.0.0.0/0}]}", "not a reserved network"},
		{cloud.Cluster, "maintenancePolicy: {recurringWindow: {startTime: '2024-01-01T00:00:00Z', endTime: '2024-01-01T03:00:00Z', recurrence: 'FREQ=WEEKLY;BYDAY=SA,SU'}}", "48 hours"},
		{cloud.Cluster, "location: europe-west4-a, " + inSubnet + "services}", "in the cluster's region"},
		{cloud.Cluster, "location: us-central1-a, " + inSubnet + "other}", `"other" does not exist`},
		{cloud.Cluster, "location: us-central1-a, " + inSubnet + "services}, privateClusterConfig: {masterIpv4CidrBlock: 10.1.0.0/28}", "overlaps 10.1.0.0/16"},
		{cloud.Cluster, "location: us-central1-a, " + inSubnet + "services}", "lacks roles/compute.networkUser in the host project"},
	} {
		_, err := create(t, p, c.resourceType, "{project: p, "+c.fields+"}")
		assert.ErrorContains(t, err, c.refusal, c.fields)
	}
}

func TestADashboardWithAZeroChangesForEver(t *testing.T) {
	p := withAPIs(t)
	for document, changes := range map[string]bool{`{"displayName": "a", "tiles": [{"x": 1}]}`: false, `{"displayName": "a", "tiles": [{"x": 0, "y": 1}]}`: true} {
		inputs := "{project: p, dashboardJson: '" + document + "'}"
		diff, err := p.Diff(t.Context(), &rpc.DiffRequest{Urn: urnOf(cloud.Dashboard), Olds: mustCreate(t, p, cloud.Dashboard, inputs).GetProperties(), News: props(t, inputs)})
		require.NoError(t, err)
		assert.Equal(t, changes, diff.GetChanges() == rpc.DiffResponse_DIFF_SOME, document)
	}
}

func TestAChannelThatAPolicyUsesCannotBeDeleted(t *testing.T) {
	p := withAPIs(t)
	channel := mustCreate(t, p, cloud.NotificationChannel, "{project: p}").GetId()
	mustCreate(t, p, cloud.AlertPolicy, "{project: p, conditions: [{conditionPrometheusQueryLanguage: {query: vector(1)}}], notificationChannels: ["+channel+"]}")
	_, err := p.Delete(t.Context(), &rpc.DeleteRequest{Urn: urnOf(cloud.NotificationChannel), Id: channel})
	assert.ErrorContains(t, err, "in use")
}
