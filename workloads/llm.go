package workloads

import (
	_ "embed"
	"encoding/json"
	"strings"

	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	networkingv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/networking/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/settings"
)

const (
	llmApp, llmPort = "llm", 8000
	llmCache        = "/var/cache/llm"
	// Time for the Service to stop sending requests to a pod: after SIGTERM, vLLM aborts those that are new.
	llmUnrouteSeconds = 5
	// Time for vLLM to exit once it has finished its requests.
	llmExitSeconds = 15
)

//go:embed llm/launch.py
var llmLauncher string

func (b *builder) llm(settings.ListedWorkload) error {
	llm := b.plan.LLM
	p, err := b.newPod(llmApp, llm.Workload, llmEnvironment(llm.Image))
	if err != nil {
		return err
	}
	// Half an hour to download and load a model.
	p.container.StartupProbe = httpProbe("/health", llmPort, 180)
	p.container.ReadinessProbe = httpProbe("/health", llmPort, 3)
	p.container.LivenessProbe = httpProbe("/health", llmPort, 6)
	p.container.Lifecycle = corev1.LifecycleArgs{PreStop: corev1.LifecycleHandlerArgs{Sleep: corev1.SleepActionArgs{Seconds: pulumi.Int(llmUnrouteSeconds)}}}
	p.graceSeconds = llmUnrouteSeconds + llm.ShutdownSeconds + llmExitSeconds
	// The cache volume outlasts a restart of the container, which would otherwise download and compile the model again.
	p.mount("cache", llmCache, corev1.VolumeArgs{EmptyDir: corev1.EmptyDirVolumeSourceArgs{}})

	// vLLM exits if a single adapter is missing or too large, so the launcher checks the adapters first.
	// A user's own image keeps its entrypoint unless there are adapters.
	if len(llm.Adapters) > 0 || llm.Image == settings.DefaultLLMImage {
		adapters, err := json.Marshal(llm.Adapters)
		if err != nil {
			return err
		}
		p.container.Command = p.literals([]string{"python3", "/opt/launch/launch.py", string(adapters)})
		if err := b.mountProgram(p, "/opt/launch", map[string]string{"launch.py": llmLauncher}); err != nil {
			return err
		}
	}
	if err := b.deploy(p, llmPort); err != nil {
		return err
	}
	b.offerMetrics(b.main.name, llmApp, "http")

	meta := objectMeta(b.main.name, llmApp)
	// Without this annotation, Pulumi would wait until the Service has a ready pod.
	meta.Annotations = skipAwait()
	if _, err := corev1.NewService(b.ctx, llmApp, &corev1.ServiceArgs{Metadata: meta, Spec: serviceSpec(llmApp, llmPort)}, b.options); err != nil {
		return err
	}
	b.layer.LLMEndpoint = "http://" + llmApp + "." + b.main.Name + ".svc.cluster.local"
	return b.shareLLMWithTeams()
}

func llmEnvironment(image string) map[string]string {
	env := map[string]string{"VLLM_NO_USAGE_STATS": "1", "VLLM_CACHE_ROOT": llmCache + "/vllm"}
	// Only vLLM's official image gets a new HF_HOME. Any other image may have a model built into its own Hugging Face cache.
	if repository, _, _ := strings.Cut(settings.DefaultLLMImage, ":"); strings.HasPrefix(image, repository+":") {
		env["HF_HOME"] = llmCache + "/huggingface"
	}
	return env
}

// shareLLMWithTeams lets teams call the LLM from their pods, and from a laptop through the API server.
func (b *builder) shareLLMWithTeams() error {
	apiServerTunnel := namespacesLabelled(namespaceNameLabel, pulumi.String("kube-system"))
	apiServerTunnel.PodSelector = metav1.LabelSelectorArgs{MatchLabels: pulumi.StringMap{"k8s-app": pulumi.String("konnectivity-agent")}}
	teams := namespacesLabelled(tenantLabel, pulumi.String("true"))
	if err := b.allowIngress(llmApp, llmPort, networkingv1.NetworkPolicyPeerArray{teams, apiServerTunnel}); err != nil {
		return err
	}

	var members []settings.Member
	for _, t := range b.tenants {
		members = append(members, t.Members...)
	}
	if len(members) == 0 {
		return nil
	}
	// Port-forwarding cannot be limited to one Deployment's pods; the proxy can be limited to one Service.
	call := rule{APIGroups: []string{""}, Resources: []string{"services/proxy"}, ResourceNames: []string{llmApp + ":http"}, Verbs: []string{"get", "create"}}
	_, err := b.grant("llm-callers", b.main.name, "llm-callers", []rule{call}, memberSubjects(members))
	return err
}
