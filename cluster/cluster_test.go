package cluster

import (
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/internal/stacktest"
	"gke-gpu-platform/settings"
)

func graphOf(t *testing.T, config string) *stacktest.Graph {
	return stacktest.Up(t, func(ctx *pulumi.Context) error {
		_, err := New(ctx, stacktest.Plan(t, config))
		return err
	})
}

func gke(graph *stacktest.Graph) *stacktest.Resource { return graph.Get("Cluster", "gpu-dev") }

func TestClusterIsPrivateShieldedAndWatched(t *testing.T) {
	cluster := gke(graphOf(t, ""))
	for path, want := range map[string]any{
		"project": "test-project", "location": "us-central1-a",
		"privateClusterConfig.enablePrivateNodes":                true,
		"enableShieldedNodes":                                    true,
		"workloadIdentityConfig.workloadPool":                    "test-project.svc.id.goog",
		"datapathProvider":                                       "ADVANCED_DATAPATH",
		"releaseChannel.channel":                                 "REGULAR",
		"addonsConfig.gcsFuseCsiDriverConfig.enabled":            true,
		"nodePoolDefaults.nodeConfigDefaults.gcfsConfig.enabled": true,
		"monitoringConfig.enableComponents":                      []any{"SYSTEM_COMPONENTS", "DCGM"},
		"monitoringConfig.managedPrometheus.enabled":             true,
		"enableL4IlbSubsetting":                                  true,
		"removeDefaultNodePool":                                  true,
		"nodeConfig.diskType":                                    "pd-standard",
		"name":                                                   nil,
	} {
		assert.Equal(t, want, cluster.Input(path), path)
	}
	assert.Equal(t, []string{"nodeConfig", "description", "enableMultiNetworking", "maintenancePolicy.maintenanceExclusions"}, cluster.IgnoreChanges, "or every update would replace the cluster")
	assert.Equal(t, []string{"3h", "3h"}, []string{cluster.CustomTimeouts.GetUpdate(), cluster.CustomTimeouts.GetDelete()})
	assert.Equal(t, "us-central1", gke(graphOf(t, "gcp:region: us-central1")).Input("location"))
}

func TestAPIsComeFirstAndStayOn(t *testing.T) {
	graph := graphOf(t, `teams: {a: {members: "user:a@example.com"}}`)
	api := graph.Get("Service", "container")
	for _, resource := range graph.Resources {
		if resource.Kind() == "Service" {
			assert.Equal(t, false, resource.Input("disableOnDestroy"), "destroying dev would break prod")
		} else if resource.Custom {
			assert.True(t, graph.DependsOn(resource, api), "%s would fail in a new project", resource.Name)
		}
	}
}

func TestNodesHaveNATAndOnlyTheirRolesBeforeTheyStart(t *testing.T) {
	graph := graphOf(t, "")
	assert.True(t, graph.DependsOn(gke(graph), graph.Get("RouterNat", "us-central1-a")), "the first image pull would fail")
	var roles []any
	for _, grant := range graph.All("IAMMember") {
		roles = append(roles, grant.Input("role"))
		assert.True(t, graph.DependsOn(gke(graph), grant))
	}
	assert.ElementsMatch(t, []any{
		"roles/container.defaultNodeServiceAccount", "roles/artifactregistry.reader", "roles/serviceusage.serviceUsageConsumer",
	}, roles)
	assert.Regexp(t, `^gpu-dev-\w{6}-nodes@`, gke(graph).Input("nodeConfig.serviceAccount"))
}

func TestAuthorizedNetworksCanBeSetAndLifted(t *testing.T) {
	assert.JSONEq(t, `{"cidrBlocks": [{"cidrBlock": "203.0.113.0/24"}], "gcpPublicCidrsAccessEnabled": false}`,
		gke(graphOf(t, "authorizedNetworks: 203.0.113.0/24")).JSON("masterAuthorizedNetworksConfig"))
	assert.JSONEq(t, `{"cidrBlocks": [{"cidrBlock": "0.0.0.0/0"}], "gcpPublicCidrsAccessEnabled": true}`,
		gke(graphOf(t, "")).JSON("masterAuthorizedNetworksConfig"))
}

func TestDeletionProtectionReachesPulumiAndTheProvider(t *testing.T) {
	for config, want := range map[string]bool{"": true, "deletionProtection: false": false} {
		cluster := gke(graphOf(t, config))
		assert.Equal(t, want, cluster.Input("deletionProtection"))
		assert.Equal(t, want, cluster.GetProtect())
	}
}

func TestEachNamespaceGetsAKeptBucketOfItsOwn(t *testing.T) {
	graph := graphOf(t, `teams: {a: {members: "user:a@example.com"}, b: {bucket: kept}, google: {}}`)
	assert.Len(t, graph.All("Bucket"), 3)
	for _, bucket := range graph.All("Bucket") {
		assert.True(t, bucket.GetRetainOnDelete(), "a destroy would delete users' models")
		assert.Nil(t, bucket.Input("forceDestroy"))
		assert.Equal(t, true, bucket.Input("uniformBucketLevelAccess"))
		assert.NotContains(t, bucket.Name, "goog", "Google refuses such a name")
	}

	pods := graph.Get("BucketIAMMember", "team-a/pods")
	assert.Equal(t, "models-team-a"+stacktest.Suffix, pods.Input("bucket"))
	assert.Regexp(t, `^principal://iam.googleapis.com/projects/123456/locations/global/workloadIdentityPools/test-project.svc.id.goog/subject/ns/a/sa/workload-dev-\w{6}$`,
		pods.Input("member"))
	assert.True(t, graph.DependsOn(pods, gke(graph)), "the identity pool does not exist before the cluster")
	assert.Equal(t, "kept", graph.Get("BucketIAMMember", "team-b/pods").Input("bucket"))
	member := graph.Get("BucketIAMMember", "team-a/user:a@example.com")
	assert.Equal(t, []any{"models-team-a" + stacktest.Suffix, "user:a@example.com", "roles/storage.objectUser"},
		[]any{member.Input("bucket"), member.Input("member"), member.Input("role")})
}

func TestEachStackAndTeamOwnsItsMembersBindingOnASharedBucket(t *testing.T) {
	titles := map[any]bool{}
	for _, stack := range []string{"old", "new"} {
		source := stacktest.Source(t, `teams: {a: {bucket: kept, members: "user:a@example.com"}, b: {bucket: kept, members: "user:a@example.com"}}`)
		source.Stack = stack
		plan, err := settings.Resolve(source)
		require.NoError(t, err)
		graph := stacktest.Up(t, func(ctx *pulumi.Context) error {
			_, err := New(ctx, plan)
			return err
		})
		for _, team := range []string{"team-a", "team-b"} {
			binding := graph.Get("BucketIAMMember", team+"/user:a@example.com")
			titles[binding.Input("condition.title")] = true
			assert.False(t, binding.DeleteBeforeReplace, "an upgrade would take the bucket away for a while")
			assert.Nil(t, graph.Get("BucketIAMMember", team+"/pods").Input("condition"), "an upgrade would replace the binding of running pods")
		}
	}
	assert.Len(t, titles, 4, "removing one team or stack would take the bucket from the members of another")
}

func TestAMemberOfTwoTeamsSignsInThroughOneBindingOfThisStack(t *testing.T) {
	graph := graphOf(t, `teams: {a: {members: "user:a@example.com"}, b: {members: "user:a@example.com"}}`)
	assert.Len(t, graph.All("IAMMember"), 3+1)
	binding := graph.Get("IAMMember", "sign-in-user:a@example.com")
	assert.Equal(t, "roles/container.clusterViewer", binding.Input("role"))
	assert.Regexp(t, `^gpu-dev-`, binding.Input("condition.title"), "or destroying dev would lock the member out of prod")
}

func TestImageRepositoryExistsOnlyWhenItIsUsed(t *testing.T) {
	assert.Len(t, graphOf(t, "").All("Repository"), 1)
	for _, config := range []string{"enabled: false", "operatorImage: example.com/o:1", "imageRepository: example.com/o"} {
		assert.Empty(t, graphOf(t, "tuning: {"+config+"}").All("Repository"), config)
	}
}
