// Package gcp stands in for Pulumi's Google Cloud provider. Nothing is created on Google Cloud:
// a Cluster starts a local control plane, a NodePool registers nodes, and the rest are files.
package gcp

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/plugin"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/urn"
	"github.com/pulumi/pulumi/sdk/v3/go/common/util/rpcutil"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/workspace"
)

// unknown is how a preview spells a value that is not known yet.
const unknown = plugin.UnknownStringValue

var validName = regexp.MustCompile(`^[a-z]([-a-z0-9]*[a-z0-9])?$`)

// provider speaks Pulumi's protocol, and leaves what happens in the cloud to account.
type provider struct {
	rpc.UnimplementedResourceProviderServer
	account account
	project string
}

// Serve runs the provider until the engine ends it.
func Serve(w workspace.Workspace) error {
	server, err := rpcutil.ServeWithOptions(rpcutil.ServeOptions{Init: func(server *grpc.Server) error {
		rpc.RegisterResourceProviderServer(server, &provider{account: account{Workspace: w}})
		return nil
	}})
	if err != nil {
		return err
	}
	fmt.Println(server.Port)
	return <-server.Done
}

func (*provider) GetPluginInfo(context.Context, *emptypb.Empty) (*rpc.PluginInfo, error) {
	return &rpc.PluginInfo{Version: workspace.GCPVersion}, nil
}

func (p *provider) Configure(_ context.Context, request *rpc.ConfigureRequest) (*rpc.ConfigureResponse, error) {
	config := cloud.Props(request.GetArgs().AsMap())
	p.project = config.Text("project")
	// A provider's settings may arrive as text.
	if fmt.Sprint(config["userProjectOverride"]) == "true" {
		p.account.billingProject = config.Text("billingProject")
	}
	return &rpc.ConfigureResponse{SupportsPreview: true}, nil
}

func (p *provider) Invoke(_ context.Context, request *rpc.InvokeRequest) (*rpc.InvokeResponse, error) {
	result := request.GetArgs().AsMap()
	var err error
	switch request.GetTok() {
	case "gcp:organizations/getProject:getProject":
		if result["projectId"] == nil {
			result["projectId"] = p.project
		}
		result["number"] = projectNumber(cloud.Props(result).Text("projectId"))
	case "gcp:organizations/getClientConfig:getClientConfig":
		result["project"], result["accessToken"] = p.project, cloud.AccessToken
	case "gcp:compute/getNetwork:getNetwork":
		result, err = p.account.lookUp(cloud.Network, result)
	case "gcp:compute/getSubnetwork:getSubnetwork":
		result, err = p.account.lookUp(cloud.Subnetwork, result)
	default:
		err = fmt.Errorf("the gcp stand-in does not know %s; add it to sandbox/gcp/provider.go", request.GetTok())
	}
	if err != nil {
		return nil, err
	}
	encoded, err := structpb.NewStruct(result)
	return &rpc.InvokeResponse{Return: encoded}, err
}

func (*provider) Check(_ context.Context, request *rpc.CheckRequest) (*rpc.CheckResponse, error) {
	resource := urn.URN(request.GetUrn())
	k, known := kinds[string(resource.Type())]
	if !known {
		return nil, fmt.Errorf("the gcp stand-in does not know %s; add it to sandbox/gcp/kinds.go", resource.Type())
	}
	inputs, old := cloud.Props(request.GetNews().AsMap()), request.GetOlds().AsMap()
	if k.name == "name" && inputs["name"] == nil {
		seed := request.GetRandomSeed()
		if len(seed) == 0 {
			seed = []byte(rand.Text())
		}
		suffix := fmt.Sprintf("%x", sha256.Sum256(seed))[:7]
		inputs["name"], inputs[generatedName] = resource.Name()+"-"+suffix, []any{"name"}
		if old[generatedName] != nil {
			inputs["name"] = old["name"]
		}
	}
	response := &rpc.CheckResponse{}
	if name := inputs.Text(k.name); k.name != "" && name != unknown && (len(name) > k.maxName || !validName.MatchString(name)) {
		reason := fmt.Sprintf("%q must be at most %d lower-case letters, digits and hyphens, with a letter first", name, k.maxName)
		response.Failures = append(response.Failures, &rpc.CheckFailure{Property: k.name, Reason: reason})
	}
	var err error
	response.Inputs, err = structpb.NewStruct(inputs)
	return response, err
}

func (*provider) Diff(_ context.Context, request *rpc.DiffRequest) (*rpc.DiffResponse, error) {
	k, state, inputs := kinds[typeOf(request)], request.GetOlds().AsMap(), cloud.Props(request.GetNews().AsMap())
	response := &rpc.DiffResponse{
		Changes: rpc.DiffResponse_DIFF_NONE, HasDetailedDiff: true, DetailedDiff: map[string]*rpc.PropertyDiff{},
	}
	for _, path := range k.changes(state, inputs, request.GetIgnoreChanges()) {
		response.Changes = rpc.DiffResponse_DIFF_SOME
		response.DetailedDiff[path] = &rpc.PropertyDiff{Kind: rpc.PropertyDiff_UPDATE}
		if k.replacedBy(path, state, inputs) {
			response.DetailedDiff[path].Kind = rpc.PropertyDiff_UPDATE_REPLACE
			response.Replaces = append(response.Replaces, path)
			// Two resources can't have one name.
			response.DeleteBeforeReplace = k.name == "name" && inputs[generatedName] == nil
		}
	}
	return response, nil
}

func (p *provider) Create(ctx context.Context, request *rpc.CreateRequest) (*rpc.CreateResponse, error) {
	r := cloud.Resource{Type: typeOf(request), Props: request.GetProperties().AsMap(), Stack: stackOf(request)}
	delete(r.Props, generatedName)
	k := kinds[r.Type]
	if request.GetPreview() {
		for _, property := range k.computed {
			if r.Props[property] == nil {
				r.Props[property] = unknown
			}
		}
	} else {
		r.ID = k.idOf(r.Props)
		if err := p.account.create(ctx, r); err != nil {
			return nil, fmt.Errorf("gcp stand-in: %w", err)
		}
	}
	state, err := structpb.NewStruct(r.Props)
	return &rpc.CreateResponse{Id: r.ID, Properties: state}, err
}

func (p *provider) Update(ctx context.Context, request *rpc.UpdateRequest) (*rpc.UpdateResponse, error) {
	r := cloud.Resource{Type: typeOf(request), ID: request.GetId(), Props: cloud.Props{}, Stack: stackOf(request)}
	old := request.GetOlds().AsMap()
	for _, property := range kinds[r.Type].computed {
		r.Props[property] = old[property]
	}
	maps.Copy(r.Props, request.GetNews().AsMap())
	delete(r.Props, generatedName)
	if !request.GetPreview() {
		if err := p.account.update(ctx, r); err != nil {
			return nil, fmt.Errorf("gcp stand-in: %w", err)
		}
	}
	state, err := structpb.NewStruct(r.Props)
	return &rpc.UpdateResponse{Properties: state}, err
}

func (p *provider) Read(_ context.Context, request *rpc.ReadRequest) (*rpc.ReadResponse, error) {
	props, err := p.account.read(typeOf(request), request.GetId())
	if props == nil || err != nil {
		return &rpc.ReadResponse{}, err
	}
	state, err := structpb.NewStruct(props)
	return &rpc.ReadResponse{Id: request.GetId(), Properties: state, Inputs: request.GetInputs()}, err
}

func (p *provider) Delete(ctx context.Context, request *rpc.DeleteRequest) (*emptypb.Empty, error) {
	r := cloud.Resource{Type: typeOf(request), ID: request.GetId(), Props: request.GetProperties().AsMap()}
	if err := p.account.delete(ctx, r); err != nil {
		return nil, fmt.Errorf("gcp stand-in: %w", err)
	}
	return &emptypb.Empty{}, nil
}

func typeOf(request interface{ GetUrn() string }) string {
	return string(urn.URN(request.GetUrn()).Type())
}

func stackOf(request interface{ GetUrn() string }) string {
	return string(urn.URN(request.GetUrn()).Stack())
}
