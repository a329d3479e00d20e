package gcp

import (
	"fmt"
	"testing"

	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/structpb"
	"sigs.k8s.io/yaml"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/workspace"
)

func newProvider(t *testing.T) *provider {
	return &provider{account: account{Workspace: workspace.Workspace{Project: t.TempDir()}}}
}

func urnOf(resourceType string) string { return "urn:pulumi:dev::project::" + resourceType + "::gpu" }

func props(t *testing.T, text string) *structpb.Struct {
	var decoded map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(text), &decoded))
	encoded, err := structpb.NewStruct(decoded)
	require.NoError(t, err)
	return encoded
}

func create(t *testing.T, p *provider, resourceType, text string) (*rpc.CreateResponse, error) {
	return p.Create(t.Context(), &rpc.CreateRequest{Urn: urnOf(resourceType), Properties: props(t, text)})
}

func TestAGeneratedNameIsKeptUntilReplacement(t *testing.T) {
	check := func(old *structpb.Struct) *structpb.Struct {
		response, err := newProvider(t).Check(t.Context(), &rpc.CheckRequest{Urn: urnOf(cloud.NodePool), Olds: old})
		require.NoError(t, err)
		return response.GetInputs()
	}
	first := check(nil)
	assert.Regexp(t, `^gpu-[0-9a-f]{7}$`, first.AsMap()["name"])
	assert.Equal(t, first.AsMap(), check(first).AsMap())
	assert.NotEqual(t, first.AsMap()["name"], check(nil).AsMap()["name"])
}

func TestAnUnknownTypeAndALongNameAreRefused(t *testing.T) {
	_, err := newProvider(t).Check(t.Context(), &rpc.CheckRequest{Urn: urnOf("gcp:sql/database:Database")})
	assert.ErrorContains(t, err, "does not know gcp:sql/database:Database")
	response, err := newProvider(t).Check(t.Context(), &rpc.CheckRequest{
		Urn: urnOf(cloud.NodePool), News: props(t, "name: a234567890123456789012345678901234567890"),
	})
	require.NoError(t, err)
	assert.Len(t, response.GetFailures(), 1)
}

func TestAPreviewCreatesNothingAndKnowsNoEndpoint(t *testing.T) {
	p := newProvider(t)
	response, err := p.Create(t.Context(), &rpc.CreateRequest{Urn: urnOf(cloud.Cluster), Preview: true})
	require.NoError(t, err)
	assert.Equal(t, unknown, response.GetProperties().AsMap()["endpoint"])
	assert.NoDirExists(t, p.account.Path())
}

func TestPoolDiffs(t *testing.T) {
	for name, c := range map[string]struct {
		state, inputs           string
		ignored                 []string
		change, replace, delete bool
	}{
		"computed zones are no change": {state: "nodeLocations: [a]", inputs: "{}"},
		"false is the same as omitted": {state: "nodeConfig: {}", inputs: "nodeConfig: {spot: false}"},
		"a machine type changes in place": {
			state: "nodeConfig: {machineType: a}", inputs: "nodeConfig: {machineType: b}", change: true,
		},
		"a GPU replaces, with the new pool first": {
			state:  "nodeConfig: {guestAccelerators: [{type: a}]}",
			inputs: "{__defaults: [name], nodeConfig: {guestAccelerators: [{type: b}]}}", change: true, replace: true,
		},
		"with an explicit name the old pool goes first": {
			state: "{name: gpu, initialNodeCount: 1}", inputs: "{name: gpu, initialNodeCount: 2}", change: true, replace: true, delete: true,
		},
		"what GKE added is a change": {state: "nodeConfig: {kubeletConfig: {a: b}}", inputs: "nodeConfig: {}", change: true},
		"unless it is ignored": {
			state: "nodeConfig: {kubeletConfig: {a: b}}", inputs: "nodeConfig: {}", ignored: []string{"nodeConfig.kubeletConfig"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			diff, err := newProvider(t).Diff(t.Context(), &rpc.DiffRequest{
				Urn: urnOf(cloud.NodePool), Olds: props(t, c.state), News: props(t, c.inputs), IgnoreChanges: c.ignored,
			})
			require.NoError(t, err)
			assert.Equal(t, c.change, diff.GetChanges() == rpc.DiffResponse_DIFF_SOME, "change")
			assert.Equal(t, c.replace, len(diff.GetReplaces()) > 0, "replace")
			assert.Equal(t, c.delete, diff.GetDeleteBeforeReplace(), "delete first")
		})
	}
}

func TestANetworkNeedsItsAPIAndAFreeName(t *testing.T) {
	p := newProvider(t)
	_, err := create(t, p, cloud.Network, "{project: p, name: vpc}")
	assert.ErrorContains(t, err, "compute.googleapis.com is not enabled")
	_, err = create(t, p, cloud.Service, "{project: p, service: compute.googleapis.com}")
	require.NoError(t, err)
	_, err = create(t, p, cloud.Network, "{project: p, name: vpc}")
	require.NoError(t, err)
	_, err = create(t, p, cloud.Network, "{project: p, name: vpc}")
	assert.ErrorContains(t, err, "already exists")
}

func TestAnAPIStaysOnOnlyWhenToldTo(t *testing.T) {
	for text, stays := range map[string]bool{"{service: a}": false, "{service: a, disableOnDestroy: false}": true} {
		p := newProvider(t)
		made, err := create(t, p, cloud.Service, text)
		require.NoError(t, err)
		_, err = p.Delete(t.Context(), &rpc.DeleteRequest{Urn: urnOf(cloud.Service), Id: made.GetId(), Properties: made.GetProperties()})
		require.NoError(t, err)
		read, err := p.Read(t.Context(), &rpc.ReadRequest{Urn: urnOf(cloud.Service), Id: made.GetId()})
		require.NoError(t, err)
		assert.Equal(t, stays, read.GetId() != "", text)
	}
}

func TestAClusterIsProtectedByDefault(t *testing.T) {
	_, err := newProvider(t).Delete(t.Context(), &rpc.DeleteRequest{Urn: urnOf(cloud.Cluster), Id: "cluster"})
	assert.ErrorContains(t, err, "deletionProtection is true")
}

func TestGKEFillsInAPoolsZonesAndLocalSSDs(t *testing.T) {
	a := newProvider(t).account
	require.NoError(t, a.Cloud().Put(cloud.Resource{Type: cloud.Cluster, ID: "c", Props: cloud.Props{"location": "us-central1"}}))
	pool := cloud.Props(props(t, "{cluster: c, nodeConfig: {machineType: a3-highgpu-8g}}").AsMap())
	require.NoError(t, a.fillPool(pool))
	assert.Len(t, pool.List("nodeLocations"), 3)
	assert.Equal(t, 16, pool.Int("nodeConfig.ephemeralStorageLocalSsdConfig.localSsdCount"))
}

func TestSubsettingComesOnByItselfAndTurningItOffReplacesTheCluster(t *testing.T) {
	p := newProvider(t)
	require.NoError(t, p.account.Cloud().Put(cloud.Resource{Type: cloud.Cluster, ID: "c", Props: cloud.Props{}}))
	read, err := p.Read(t.Context(), &rpc.ReadRequest{Urn: urnOf(cloud.Cluster), Id: "c"})
	require.NoError(t, err)
	diff := func(state *structpb.Struct, inputs string) *rpc.DiffResponse {
		response, err := p.Diff(t.Context(), &rpc.DiffRequest{Urn: urnOf(cloud.Cluster), Olds: state, News: props(t, inputs)})
		require.NoError(t, err)
		return response
	}
	assert.NotEmpty(t, diff(read.GetProperties(), "{}").GetReplaces())
	assert.Empty(t, diff(read.GetProperties(), "enableL4IlbSubsetting: true").GetDetailedDiff())
	turnedOn := diff(props(t, "{}"), "enableL4IlbSubsetting: true")
	assert.NotEmpty(t, turnedOn.GetDetailedDiff())
	assert.Empty(t, turnedOn.GetReplaces())
}

func TestAConditionMakesABindingOfItsOwnAndNeedsUniformAccess(t *testing.T) {
	p := newProvider(t)
	bind := func(bucket, condition string) (string, error) {
		made, err := create(t, p, cloud.BucketMember, "{bucket: "+bucket+", role: r, member: m, condition: "+condition+"}")
		return made.GetId(), err
	}
	for _, bucket := range []string{"{name: uniform, uniformBucketLevelAccess: true}", "{name: legacy}"} {
		_, err := create(t, p, cloud.Bucket, bucket)
		require.NoError(t, err)
	}
	plain, err := bind("uniform", "null")
	require.NoError(t, err)
	conditional, err := bind("uniform", "{title: t, expression: e}")
	require.NoError(t, err)
	assert.Equal(t, []string{"b/uniform/r/m", "b/uniform/r/m/t/e"}, []string{plain, conditional})
	_, err = bind("uniform", "{title: t}")
	assert.ErrorContains(t, err, "needs a title and an expression")
	_, err = bind("legacy", "{title: t, expression: e}")
	assert.ErrorContains(t, err, "uniform bucket-level access")
}

func TestAFailedClusterStaysOutsideTheStateAndHoldsItsNetwork(t *testing.T) {
	p := newProvider(t)
	require.NoError(t, p.account.Cloud().SetFaults(cloud.Faults{ClusterFails: true}))
	_, err := create(t, p, cloud.Service, "{project: p, service: container.googleapis.com}")
	require.NoError(t, err)
	made, err := create(t, p, cloud.Cluster, "{project: p, location: l, name: c, network: vpc}")
	require.ErrorContains(t, err, `created in the error state "ERROR"`)
	assert.Empty(t, made.GetId())
	left, err := p.account.Cloud().List(cloud.Cluster)
	require.NoError(t, err)
	require.Len(t, left, 1)
	assert.Equal(t, cloud.Failed, left[0].Status)
	_, err = p.Delete(t.Context(), &rpc.DeleteRequest{Urn: urnOf(cloud.Network), Id: "vpc"})
	assert.ErrorContains(t, err, "in use by "+left[0].ID)
}

func TestAPoolThatGoogleDoesNotOfferIsRefused(t *testing.T) {
	a := newProvider(t).account
	require.NoError(t, a.Cloud().Put(cloud.Resource{Type: cloud.Cluster, ID: "c", Props: cloud.Props{"location": "us-east4"}}))
	for _, c := range []struct{ zones, machine, gpu, mig, refusal string }{
		{"us-central1-a, us-central1-b", "g2-standard-4", "nvidia-l4", "", ""},
		{"us-central1-a, us-central1-f", "g2-standard-4", "nvidia-l4", "", "does not exist in zone us-central1-f"},
		{"", "g2-standard-4", "nvidia-l4", "", "does not exist in zone us-east4-b"},
		{"us-east1-b", "n1-standard-4", "nvidia-tesla-v100", "", ""},
		{"us-east1-c", "n1-standard-4", "nvidia-tesla-v100", "", "does not exist"},
		{"us-central1-c", "g4-standard-48", "nvidia-rtx-pro-6000", "", ""},
		{"us-central1-c", "g4-standard-12", "nvidia-rtx-pro-6000", "", "does not exist"},
		{"asia-south1-c", "a3-highgpu-8g", "nvidia-h100-80gb", "", "does not exist"},
		{"us-central1-b", "a3-ultragpu-8g", "nvidia-h200-141gb", "3g.71gb", ""},
		{"us-central1-b", "a3-ultragpu-8g", "nvidia-h200-141gb", "4g.71gb", "not a GPU partition size"},
		{"us-central1-a", "g2-standard-4", "nvidia-l4", "1g.5gb", "not a GPU partition size"},
		{"us-central1-a", "z9-highgpu-1g", "nvidia-z900", "", ""},
	} {
		err := a.fillPool(props(t, fmt.Sprintf(
			"{cluster: c, nodeLocations: [%s], nodeConfig: {machineType: %s, guestAccelerators: [{type: %s, gpuPartitionSize: %q}]}}",
			c.zones, c.machine, c.gpu, c.mig)).AsMap())
		if c.refusal == "" {
			assert.NoError(t, err, c)
		} else {
			assert.ErrorContains(t, err, c.refusal, c)
		}
	}
}
