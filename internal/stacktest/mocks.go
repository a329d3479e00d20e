package stacktest

import (
	"encoding/json"
	"maps"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/settings"
)

// What the mocks give back where a provider would compute something.
const (
	Endpoint      = "192.0.2.1"
	CACertificate = "Q0E="
	LoadBalancer  = "192.0.2.2"
	ClusterIP     = "192.0.2.3"
	ProjectNumber = "123456"
	Suffix        = "-a1b2c3d"
)

// companySubnet is the one that examples/company.yaml names.
var companySubnet = map[string]any{
	"network": "global/networks/company", "ipCidrRange": "10.8.0.0/24", "privateIpGoogleAccess": true,
	"secondaryIpRanges": []any{
		map[string]any{"rangeName": "ml-pods", "ipCidrRange": "10.9.0.0/20"}, map[string]any{"rangeName": "ml-services", "ipCidrRange": "10.10.0.0/24"},
	},
}

// Graph is what a program registered.
type Graph struct {
	Resources []*Resource
	Invokes   []string

	t       testing.TB
	preview bool
	mutex   sync.Mutex
}

// Up runs a program that must succeed.
func Up(t testing.TB, program pulumi.RunFunc) *Graph {
	t.Helper()
	graph, err := Run(t, settings.Source{Project: project, Stack: "dev"}, false, program)
	require.NoError(t, err)
	return graph
}

// Run runs a program. In a preview, all that a provider would compute is unknown.
func Run(t testing.TB, source settings.Source, preview bool, program pulumi.RunFunc) (*Graph, error) {
	// The engine passes the config in this variable too, and the program lists the keys from there.
	values, err := json.Marshal(source.Values)
	require.NoError(t, err)
	t.Setenv(pulumi.EnvConfig, string(values))
	// No test asks the real Hub. One that wants answers starts a server on loopback.
	if !strings.HasPrefix(os.Getenv("HF_ENDPOINT"), "http://127.0.0.1:") {
		t.Setenv("HF_ENDPOINT", "no://hub")
	}
	t.Setenv("GPU_PLATFORM_CACHE", t.TempDir())
	graph := &Graph{t: t, preview: preview}
	err = pulumi.RunErr(program, pulumi.WithMocks(source.Project, source.Stack, graph), func(info *pulumi.RunInfo) {
		info.DryRun, info.Config, info.ConfigSecretKeys = preview, source.Values, source.SecretKeys
	})
	return graph, err
}

// NewResource records a resource and stands in for its provider.
func (g *Graph) NewResource(args pulumi.MockResourceArgs) (string, resource.PropertyMap, error) {
	g.mutex.Lock()
	g.Resources = append(g.Resources, &Resource{RegisterResourceRequest: args.RegisterRPC, Inputs: args.Inputs, t: g.t})
	g.mutex.Unlock()
	if g.preview {
		return "", args.Inputs, nil
	}

	outputs := args.Inputs.Copy()
	set := func(key resource.PropertyKey, value any) { outputs[key] = resource.NewPropertyValue(value) }
	extend := func(key resource.PropertyKey, field, value string) {
		fields := map[string]any{field: value}
		if outputs[key].IsObject() {
			maps.Copy(fields, outputs[key].ObjectValue().Mappable())
		}
		set(key, fields)
	}
	if strings.HasPrefix(args.TypeToken, "kubernetes:") {
		extend("metadata", "name", args.Name+Suffix)
	} else if !outputs.HasValue("name") {
		set("name", args.Name+Suffix)
	}
	switch args.TypeToken {
	case "gcp:container/cluster:Cluster":
		set("endpoint", Endpoint)
		set("masterAuth", map[string]any{"clusterCaCertificate": CACertificate})
	case "gcp:compute/globalAddress:GlobalAddress":
		set("address", LoadBalancer)
	case "gcp:serviceaccount/account:Account":
		email := outputs["accountId"].StringValue() + "@test-project.iam.gserviceaccount.com"
		set("email", email)
		set("member", "serviceAccount:"+email)
	case "kubernetes:core/v1:Service":
		extend("spec", "clusterIP", ClusterIP)
		if outputs["spec"].ObjectValue()["type"].StringValue() == "LoadBalancer" {
			set("status", map[string]any{"loadBalancer": map[string]any{"ingress": []any{map[string]any{"ip": LoadBalancer}}}})
		}
	}
	return args.Name + "-id", outputs, nil
}

// Call records a provider function and stands in for it.
func (g *Graph) Call(args pulumi.MockCallArgs) (resource.PropertyMap, error) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.Invokes = append(g.Invokes, args.Token)
	if args.Token == "gcp:compute/getSubnetwork:getSubnetwork" {
		return resource.NewPropertyMapFromMap(companySubnet), nil
	}
	return resource.NewPropertyMapFromMap(map[string]any{"number": ProjectNumber, "accessToken": "token"}), nil
}
