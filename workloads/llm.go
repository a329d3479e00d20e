package workloads

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/layer"
	"gke-gpu-platform/settings"
)

const (
	llmApp, llmPort = "llm", contract.ModelPort
	llmCache        = "/var/cache/llm"
	// Time for the Service and the gateway to stop sending requests to a pod: after SIGTERM, vLLM aborts those that are new.
	llmUnrouteSeconds = 5
	// Time for vLLM to exit once it has finished its requests.
	llmExitSeconds = 15
)

// llm is a model like any other, with a Service of its own.
func (b *builder) llm(listed settings.ListedWorkload) error {
	llm := listed.Details.(*settings.LLM)
	if err := b.model(llm); err != nil {
		return err
	}
	spec := serviceSpec(llmApp, llmPort)
	// Only the gateway can check a key or wake the model.
	if b.plan.Gateway.HasKeys() || llm.MaxReplicas > 0 {
		spec = serviceSpec(gatewayApp, contract.GatewayPort)
	}
	_, err := b.clusterService(llmApp, spec)
	b.layer.LLMEndpoint = b.inClusterURL(llmApp)
	if !b.plan.Gateway.HasKeys() {
		err = errors.Join(err, b.allowIngress(llmApp, llmPort, teamsAndTunnel()))
	}
	return errors.Join(err, b.letMembersCall(llmApp))
}

func (b *builder) namedModel(listed settings.ListedWorkload) error {
	return b.model(listed.Details.(*settings.LLM))
}

// modelPod starts the pod of a model's Deployment, or of a standby's. Their Secrets and ConfigMaps are named after it.
func (b *builder) modelPod(name string, llm *settings.LLM) (*pod, error) {
	p, err := b.newPod(name, llm.Workload, b.llmEnvironment(llm))
	if err != nil {
		return nil, err
	}
	// Half an hour to download and load a model. The tries are close together, since a request may be waiting.
	p.container.StartupProbe = everyTwoSeconds(httpProbe("/health", llmPort, 900))
	p.container.ReadinessProbe = httpProbe("/health", llmPort, 3)
	p.container.LivenessProbe = httpProbe("/health", llmPort, 6)
	p.container.Lifecycle = corev1.LifecycleArgs{PreStop: corev1.LifecycleHandlerArgs{Sleep: corev1.SleepActionArgs{Seconds: pulumi.Int(llmUnrouteSeconds)}}}
	p.graceSeconds = llmUnrouteSeconds + llm.ShutdownSeconds + llmExitSeconds
	// The cache volume outlasts a restart of the container, which would otherwise compile the model again.
	p.mount("cache", llmCache, corev1.VolumeArgs{EmptyDir: corev1.EmptyDirVolumeSourceArgs{}})
	if len(llm.NamedBuckets) > 0 {
		p.container.Image = b.ifBucketIsOurs(llm, layer.SecretIf(llm.HoldsSecret, pulumi.String(llm.Image)))
	}
	if b.plan.Gateway != nil {
		p.annotations[contract.ModelAnnotation] = layer.SecretIf(llm.HoldsSecret, pulumi.String(toJSON(serverOfPod(llm))))
	}
	return p, b.addLauncher(p, llm)
}

func (b *builder) model(llm *settings.LLM) error {
	app := cmp.Or(llm.App, llmApp)
	p, err := b.modelPod(app, llm)
	if err != nil {
		return err
	}
	if b.plan.Gateway != nil {
		p.served = layer.SecretIf(llm.HoldsSecret, pulumi.String(toJSON(contract.Model{
			Server: serverOf(llm), Paused: b.plan.Paused, MinReplicas: llm.Replicas, MaxReplicas: max(llm.Replicas, llm.MaxReplicas),
			TargetRequests: llm.TargetRequests, IdleSeconds: llm.IdleSeconds, Pool: llm.Pool, GPUs: llm.GPUs,
		})))
	}
	b.offerMetrics(b.main.name, app, "http")
	if err := b.disruptionBudget(app, ownPods(app)); err != nil {
		return err
	}
	return errors.Join(b.deploy(p, llmPort), b.standbys(app, llm))
}

func serverOf(llm *settings.LLM) contract.Server {
	return contract.Server{
		Names: llm.Names, Base: llm.Base, LiveAdapters: llm.LiveAdapters, Adapters: llm.Adapters, MaxRank: llm.MaxRank, MountsVolume: llm.MountsModels,
	}
}

// serverOfPod leaves out the adapters that can change while the pod runs, so that a change to them restarts nothing.
func serverOfPod(llm *settings.LLM) contract.Server {
	server := serverOf(llm)
	if llm.LiveAdapters {
		server.Adapters = map[string]string{}
	}
	return server
}

func (b *builder) llmEnvironment(llm *settings.LLM) map[string]string {
	env := map[string]string{"VLLM_NO_USAGE_STATS": "1", "VLLM_CACHE_ROOT": llmCache + "/vllm"}
	maps.Copy(env, launcherEnvironment(llm))
	// Only vLLM's official image gets a new cache. Any other image may have a model built into its own.
	if repository, _, _ := strings.Cut(settings.DefaultLLMImage, ":"); llm.VLLM == settings.OwnImage && !strings.HasPrefix(llm.Image, repository+":") {
		return env
	}
	env["HF_HOME"] = llmCache + "/huggingface"
	// The weights stay on a shared volume, so that a model is downloaded once and not at each wake.
	if _, usersOwn := llm.Env["HF_HOME"]; !usersOwn && b.plan.Storage.AccessMode == settings.ReadWriteMany {
		env["HF_HUB_CACHE"] = settings.ModelsMountPath + "/cache/huggingface"
	}
	return env
}

// ifBucketIsOurs passes a value on unless the model's gs:// paths name another stack's bucket.
// The config's checks can't tell, since Pulumi generates the end of a bucket's name.
func (b *builder) ifBucketIsOurs(llm *settings.LLM, value pulumi.StringInput) pulumi.StringOutput {
	return b.Buckets[b.main.Name].ToStringOutput().ApplyT(func(ours string) (pulumi.StringOutput, error) {
		if slices.ContainsFunc(llm.NamedBuckets, func(named string) bool { return named != ours }) {
			return pulumi.StringOutput{}, fmt.Errorf("%s: a gs:// path is not in this stack's bucket, %s; copy the folder there", llm.Key, ours)
		}
		return value.ToStringOutput(), nil
	}).(pulumi.StringOutput)
}
