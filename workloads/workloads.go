// Package workloads puts everything that runs onto the cluster: namespaces with their quota and storage,
// the models and their gateway, the GPU Pod, the RL agent, the operator, Kueue and the sample run. It works on any cluster.
package workloads

import (
	"maps"
	"strings"

	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/layer"
	"gke-gpu-platform/settings"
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

// builder holds what every object of the layer shares.
type builder struct {
	Inputs
	ctx     *pulumi.Context
	plan    *settings.Plan
	layer   *Workloads
	options pulumi.ResourceOption

	admission    []pulumi.Resource // the priority classes and policies
	tenants      []*tenant
	main         *tenant
	gpuUsers     []pulumi.Resource // the workloads registered so far
	gatewayReady []pulumi.Resource // empty without a gateway
	fixedSecrets []pulumi.Resource // those whose names are not generated

	operatorPullSecret pulumi.StringInput // nil without registryAuth
}

// New builds the layer.
func New(ctx *pulumi.Context, plan *settings.Plan, inputs Inputs) (*Workloads, error) {
	none := pulumi.String("")
	workloads := &Workloads{GPUPodName: none, RLServiceIP: none, GatewayEndpoint: none, GatewayIP: none}
	return workloads, workloads.Register(ctx, "gpuplatform:workloads:Workloads", "workloads", func(parent pulumi.ResourceOption) error {
		b := &builder{Inputs: inputs, ctx: ctx, plan: plan, layer: workloads, options: pulumi.Composite(parent, pulumi.Provider(inputs.Provider))}
		for _, step := range []func() error{
			b.priorityClasses, b.gpuCap, b.podRules, b.priorityRule, b.serviceRule, b.pauseRule, b.restRule,
			b.capDefaultNamespace, b.namespaces, b.secrets, b.gateway, b.workloads, b.tuning, b.overview,
		} {
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	})
}

// kinds has the function that builds each kind of workload, by its key in the config.
var kinds = map[string]func(*builder, settings.ListedWorkload) error{
	"llm":    (*builder).llm,
	"models": (*builder).namedModel,
	"rl":     (*builder).rl,
	"gpuPod": (*builder).gpuPod,
}

func (b *builder) workloads() error {
	for _, workload := range b.plan.Workloads() {
		kind, _, _ := strings.Cut(workload.Key, ".")
		if err := kinds[kind](b, workload); err != nil {
			return err
		}
	}
	return nil
}

// objectMeta names an object in a namespace. An empty name lets Pulumi choose one.
func objectMeta(namespace pulumi.StringPtrInput, name string) metav1.ObjectMetaArgs {
	meta := metav1.ObjectMetaArgs{Namespace: namespace}
	if name != "" {
		meta.Name = pulumi.String(name)
	}
	return meta
}

// withUsersLabels adds the config's labels to an object's own.
func (b *builder) withUsersLabels(own pulumi.StringMap) pulumi.StringMap {
	maps.Copy(own, pulumi.ToStringMap(b.plan.Labels))
	return own
}

func (b *builder) configMap(resource string, meta metav1.ObjectMetaArgs, data pulumi.StringMap) (*corev1.ConfigMap, error) {
	return corev1.NewConfigMap(b.ctx, resource, &corev1.ConfigMapArgs{Metadata: meta, Data: data}, b.options)
}

func waitFor(condition string) pulumi.StringMap {
	return pulumi.StringMap{"pulumi.com/waitFor": pulumi.String(condition)}
}

// skipReadyWait keeps pulumi up from waiting for pods, which would exceed its ten-minute timeout when a GPU is out of stock.
// Unlike skipAwait, it still waits for a deletion.
func skipReadyWait() pulumi.StringMap { return waitFor("jsonpath={.metadata.uid}") }

// overridingHandEdits lets an update change a field that kubectl has set since, as kubectl scale does. It would otherwise fail on a conflict.
func overridingHandEdits(annotations pulumi.StringMap) pulumi.StringMap {
	annotations["pulumi.com/patchForce"] = pulumi.String("true")
	return annotations
}

func skipAwait() pulumi.StringMap {
	return pulumi.StringMap{"pulumi.com/skipAwait": pulumi.String("true")}
}
