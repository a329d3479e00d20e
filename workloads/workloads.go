// Package workloads puts everything that runs onto the cluster: namespaces with their quota and storage,
// the models and their gateway, the GPU Pod, the RL agent, the operator, Kueue and the sample run. It works on any cluster.
package workloads

import (
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/layer"
	"gke-gpu-platform/settings"
	"gke-gpu-platform/workloads/internal/objects"
	"gke-gpu-platform/workloads/kueue"
	"gke-gpu-platform/workloads/policies"
	"gke-gpu-platform/workloads/rl"
	"gke-gpu-platform/workloads/serving"
	"gke-gpu-platform/workloads/tenants"
	"gke-gpu-platform/workloads/tuning"
)

// Workloads is the layer. A field is empty when its workload is off.
type Workloads struct {
	layer.Component

	// MainNamespace is the main namespace's name. An object that uses this output is made after the namespace, and deleted before it.
	MainNamespace              pulumi.StringPtrOutput
	LLMEndpoint                string
	GatewayEndpoint, GatewayIP pulumi.StringInput
	GPUPodName                 pulumi.StringInput
	RLServiceIP                pulumi.StringInput
	SampleName                 string
	// MetricsPorts lists the Deployments that serve /metrics.
	MetricsPorts []MetricsPort
}

// MetricsPort is where a Deployment's pods serve /metrics.
type MetricsPort struct {
	App       string
	Namespace pulumi.StringPtrOutput
	Selector  pulumi.StringMap
	Port      string // the name of a container port
}

// Inputs is what the layer needs from those below it.
type Inputs struct {
	Provider      pulumi.ProviderResource
	CRDs          []pulumi.Resource
	Buckets       pulumi.StringMap // by namespace; empty on an existing cluster
	OperatorImage pulumi.StringInput
	Public        *PublicAddress // nil unless the gateway is public
}

// PublicAddress is what a public gateway needs of Google Cloud.
type PublicAddress = serving.PublicAddress

// A small model-written dataset.
//
//go:embed my-dataset.jsonl
var sampleDataset string

// New builds the layer.
func New(ctx *pulumi.Context, plan *settings.Plan, inputs Inputs) (*Workloads, error) {
	if plan.Tuning != nil {
		if err := tuning.CheckSize(plan); err != nil {
			return nil, err
		}
	}
	none := pulumi.String("")
	w := &Workloads{GPUPodName: none, RLServiceIP: none, GatewayEndpoint: none, GatewayIP: none}
	return w, w.Register(ctx, "gpuplatform:workloads:Workloads", "workloads", func(parent pulumi.ResourceOption) error {
		options := pulumi.Composite(parent, pulumi.Provider(inputs.Provider))
		return w.build(objects.Scope{Ctx: ctx, Plan: plan, Options: options}, inputs)
	})
}

// build registers the subjects in order. Each takes what it needs of the earlier ones as arguments.
func (w *Workloads) build(s objects.Scope, inputs Inputs) error {
	admission, err := policies.New(s)
	if err != nil {
		return err
	}
	namespaces, err := tenants.New(s, inputs.Buckets, admission)
	if err != nil {
		return err
	}
	w.MainNamespace = namespaces.Main.Ref

	var gateway serving.Gateway
	if s.Plan.Gateway != nil {
		if gateway, err = serving.NewGateway(s, namespaces, inputs.OperatorImage, inputs.Public); err != nil {
			return err
		}
		w.GatewayEndpoint, w.GatewayIP = gateway.Endpoint, gateway.IP
		w.offerMetrics(w.MainNamespace, contract.GatewayName, "metrics")
	}
	gpuUsers, err := w.buildListed(s, namespaces, gateway)
	if err != nil {
		return err
	}
	if err := newOverview(s, namespaces.Main); err != nil {
		return err
	}
	system, err := tuning.NewNamespace(s)
	if err != nil || s.Plan.Tuning == nil {
		return err
	}

	// The operator cannot start without the CRD. When a stack is unpaused, its own pods get their GPUs before the
	// operator starts the waiting runs.
	operator, err := tuning.NewOperator(s, system, namespaces, inputs.OperatorImage, slices.Concat(inputs.CRDs, gpuUsers))
	if err != nil {
		return err
	}
	w.offerMetrics(operator.Namespace, contract.OperatorName, "metrics")
	if s.Plan.Gateway != nil {
		if err := tuning.NewOpenAIAPI(s, namespaces, operator, inputs.OperatorImage); err != nil {
			return err
		}
	}
	if s.Plan.Kueue != nil {
		if err := kueue.New(s, operator.Deployment, operator.PullSecret); err != nil {
			return err
		}
	}
	if s.Plan.Tuning.Sample {
		w.SampleName = tuning.SampleName
	}
	return tuning.NewSample(s, namespaces, operator, sampleDataset)
}

// buildListed registers the workloads that the plan lists, and returns the Deployment or the pod of each.
func (w *Workloads) buildListed(
	s objects.Scope, namespaces tenants.Tenants, gateway serving.Gateway,
) (gpuUsers []pulumi.Resource, err error) {
	main := namespaces.Main
	for _, listed := range s.Plan.Workloads() {
		var registered pulumi.Resource
		switch kind, _, _ := strings.Cut(listed.Key, "."); kind {
		case "llm", "models":
			model := listed.Details.(*settings.LLM)
			if registered, err = serving.NewModel(s, main, gateway, model); err == nil && kind == "llm" {
				w.LLMEndpoint, err = serving.NewLLMService(s, namespaces, gateway, model)
			}
			w.offerMetrics(main.Ref, serving.DeploymentName(model), "http")
		case "rl":
			registered, w.RLServiceIP, err = rl.New(s, main)
			w.offerMetrics(main.Ref, rl.App, "http")
		case "gpuPod":
			var pod *corev1.Pod
			if pod, err = newGPUPod(s, main, *listed.Workload, gpuUsers); err == nil {
				registered, w.GPUPodName = pod, pod.Metadata.Name().Elem()
			}
		default:
			err = errors.New("workloads/workloads.go has no case for this kind of workload")
		}
		if err != nil {
			return nil, fmt.Errorf("registering %s: %w", listed.Key, err)
		}
		gpuUsers = append(gpuUsers, registered)
	}
	return gpuUsers, nil
}

func (w *Workloads) offerMetrics(namespace pulumi.StringPtrOutput, app, port string) {
	offered := MetricsPort{App: app, Namespace: namespace, Selector: objects.AppLabels(app), Port: port}
	w.MetricsPorts = append(w.MetricsPorts, offered)
}
