// Package rl registers the RL agent and its Service. The built-in agent is the Python program in this folder.
package rl

import (
	"embed"
	"maps"
	"strconv"

	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/layer"
	"gke-gpu-platform/settings"
	"gke-gpu-platform/workloads/internal/objects"
)

// App is the name of the agent's Deployment and Service.
const App = "rl"

const port = contract.AgentPort

//go:embed *.py requirements.txt
var source embed.FS

func agentArgs(rl *settings.RL) []string {
	args := []string{"--environment=" + rl.Environment, "--algorithm=" + rl.Algorithm, "--steps=" + strconv.Itoa(rl.Steps)}
	if rl.MountsModels {
		args = append(args, "--home="+settings.ModelsMountPath+"/rl")
	}
	return args
}

// New returns the agent's Deployment and the address of its Service.
func New(s objects.Scope, main *objects.Tenant) (deployment pulumi.Resource, address pulumi.StringInput, err error) {
	rl := s.Plan.RL
	p, err := objects.NewPod(s, main, App, rl.Workload, nil)
	if err != nil {
		return nil, nil, err
	}
	// The default probe only opens a connection, since nothing but the port is known of a user's own image.
	p.Container.ReadinessProbe = corev1.ProbeArgs{TcpSocket: corev1.TCPSocketActionArgs{Port: pulumi.Int(port)}}
	if rl.BuiltIn {
		p.Container.Command = p.Literals([]string{"python", "/opt/agent/agent.py"})
		p.Container.Args = p.Literals(agentArgs(rl))
		p.Container.ReadinessProbe = objects.EveryTwoSeconds(objects.HTTPProbe("/ready", port, 15))
		p.Container.LivenessProbe = objects.HTTPProbe("/healthz", port, 6)
		p.Container.SecurityContext = objects.Unprivileged()
		p.Mount("tmp", "/tmp", corev1.VolumeArgs{EmptyDir: corev1.EmptyDirVolumeSourceArgs{}})
		if err := p.MountProgram("/opt/agent", source); err != nil {
			return nil, nil, err
		}
	}
	if deployment, err = p.Deploy(port); err != nil {
		return nil, nil, err
	}
	address, err = newService(s, main, rl.AllowedCIDRs)
	return deployment, address, err
}

// newService is public only to the given ranges. Without any it stays inside the VPC, or, where there is
// no portable way to say that, inside the cluster.
func newService(s objects.Scope, main *objects.Tenant, allowedCIDRs []string) (pulumi.StringInput, error) {
	spec, annotations := objects.ServiceSpec(App, port), objects.SkipAwait()
	internal := s.Plan.Target().InternalLoadBalancer
	if len(allowedCIDRs) > 0 || internal != nil {
		// Pulumi then waits for the load balancer's address, and not for a ready pod.
		annotations = objects.WaitFor("jsonpath={.status.loadBalancer.ingress}")
		if len(allowedCIDRs) == 0 {
			maps.Copy(annotations, pulumi.ToStringMap(internal))
			allowedCIDRs = s.Plan.Target().NodeRanges
		}
		spec.Type = pulumi.String("LoadBalancer")
		ranges := secretsIf(s.Plan.RL.HoldsSecret, allowedCIDRs)
		spec.LoadBalancerSourceRanges = ranges
		// Local keeps the caller's address, so that the network policy holds even where a load balancer ignores the ranges.
		spec.ExternalTrafficPolicy = pulumi.String("Local")
		if err := s.AllowIngress(main, App, port, objects.Addresses(ranges)); err != nil {
			return nil, err
		}
	}

	meta := objects.Meta(main.Ref, App)
	meta.Annotations = annotations
	options := []pulumi.ResourceOption{s.Options}
	if internal != nil {
		// Switching between internal and public makes another load balancer, and an update in place would report the old one's address.
		options = append(options, pulumi.ReplaceOnChanges([]string{"metadata.annotations"}), pulumi.DeleteBeforeReplace(true))
	}
	service, err := corev1.NewService(s.Ctx, App, &corev1.ServiceArgs{Metadata: meta, Spec: spec}, options...)
	if err != nil {
		return nil, err
	}
	address := pulumi.All(service.Status, service.Spec.ClusterIP()).ApplyT(func(values []any) string {
		return objects.ServiceAddress(values[0].(*corev1.ServiceStatus), values[1].(*string))
	})
	// The address is no secret, even when the ranges beside it in the spec are.
	return pulumi.Unsecret(address).(pulumi.StringOutput), nil
}

func secretsIf(secret bool, texts []string) pulumi.StringArray {
	var inputs pulumi.StringArray
	for _, text := range texts {
		inputs = append(inputs, layer.SecretIf(secret, pulumi.String(text)))
	}
	return inputs
}
