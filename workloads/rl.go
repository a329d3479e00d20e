package workloads

import (
	"embed"
	"maps"
	"strconv"

	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
)

const rlApp, rlPort = "rl", contract.AgentPort

//go:embed rl/*.py rl/requirements.txt
var rlSource embed.FS

func agentArgs(rl *settings.RL) []string {
	args := []string{"--environment=" + rl.Environment, "--algorithm=" + rl.Algorithm, "--steps=" + strconv.Itoa(rl.Steps)}
	if rl.MountsModels {
		args = append(args, "--home="+settings.ModelsMountPath+"/rl")
	}
	return args
}

func (b *builder) rl(settings.ListedWorkload) error {
	rl := b.plan.RL
	p, err := b.newPod(rlApp, rl.Workload, nil)
	if err != nil {
		return err
	}
	// The default probe only opens a connection, since nothing but the port is known of a user's own image.
	p.container.ReadinessProbe = corev1.ProbeArgs{TcpSocket: corev1.TCPSocketActionArgs{Port: pulumi.Int(rlPort)}}
	if rl.BuiltIn {
		p.container.Command = p.literals([]string{"python", "/opt/agent/agent.py"})
		p.container.Args = p.literals(agentArgs(rl))
		p.container.ReadinessProbe = everyTwoSeconds(httpProbe("/ready", rlPort, 15))
		p.container.LivenessProbe = httpProbe("/healthz", rlPort, 6)
		p.container.SecurityContext = unprivileged()
		p.mount("tmp", "/tmp", corev1.VolumeArgs{EmptyDir: corev1.EmptyDirVolumeSourceArgs{}})
		if err := b.mountProgram(p, "/opt/agent", rlSource, "rl"); err != nil {
			return err
		}
	}
	if err := b.deploy(p, rlPort); err != nil {
		return err
	}
	b.offerMetrics(b.main.name, rlApp, "http")
	return b.rlService(rl.AllowedCIDRs)
}

// rlService is public only to the given ranges. Without any it stays inside the VPC, or, where there is
// no portable way to say that, inside the cluster.
func (b *builder) rlService(allowedCIDRs []string) error {
	spec, annotations := serviceSpec(rlApp, rlPort), skipAwait()
	internal := b.plan.Target().InternalLoadBalancer
	if len(allowedCIDRs) > 0 || internal != nil {
		// Pulumi then waits for the load balancer's address, and not for a ready pod.
		annotations = waitFor("jsonpath={.status.loadBalancer.ingress}")
		if len(allowedCIDRs) == 0 {
			maps.Copy(annotations, pulumi.ToStringMap(internal))
			allowedCIDRs = b.plan.Target().NodeRanges
		}
		spec.Type = pulumi.String("LoadBalancer")
		ranges := secretsIf(b.plan.RL.HoldsSecret, allowedCIDRs)
		spec.LoadBalancerSourceRanges = ranges
		// Local keeps the caller's address, so that the network policy holds even where a load balancer ignores the ranges.
		spec.ExternalTrafficPolicy = pulumi.String("Local")
		if err := b.allowIngress(rlApp, rlPort, addresses(ranges)); err != nil {
			return err
		}
	}

	meta := objectMeta(b.main.name, rlApp)
	meta.Annotations = annotations
	options := []pulumi.ResourceOption{b.options}
	if internal != nil {
		// Switching between internal and public makes another load balancer, and an update in place would report the old one's address.
		options = append(options, pulumi.ReplaceOnChanges([]string{"metadata.annotations"}), pulumi.DeleteBeforeReplace(true))
	}
	service, err := corev1.NewService(b.ctx, rlApp, &corev1.ServiceArgs{Metadata: meta, Spec: spec}, options...)
	if err != nil {
		return err
	}
	address := pulumi.All(service.Status, service.Spec.ClusterIP()).ApplyT(func(values []any) string {
		return serviceAddress(values[0].(*corev1.ServiceStatus), values[1].(*string))
	})
	// The address is no secret, even when the ranges beside it in the spec are.
	b.layer.RLServiceIP = pulumi.Unsecret(address).(pulumi.StringOutput)
	return nil
}

func serviceAddress(status *corev1.ServiceStatus, clusterIP *string) string {
	candidates := []*string{clusterIP}
	if status != nil && status.LoadBalancer != nil && len(status.LoadBalancer.Ingress) > 0 {
		candidates = []*string{status.LoadBalancer.Ingress[0].Ip, status.LoadBalancer.Ingress[0].Hostname}
	}
	for _, address := range candidates {
		if address != nil && *address != "" {
			return *address
		}
	}
	return ""
}
