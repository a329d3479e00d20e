package workloads

import (
	"embed"
	"maps"
	"slices"
	"strings"

	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/layer"
	"gke-gpu-platform/settings"
)

// pod is a one-container pod in the main namespace while it is being put together.
type pod struct {
	app          string
	workload     settings.Workload
	container    corev1.ContainerArgs
	volumes      corev1.VolumeArray
	mounts       corev1.VolumeMountArray
	annotations  pulumi.StringMap
	graceSeconds int                // 0 for Kubernetes' default
	served       pulumi.StringInput // for a model behind the gateway, its contract.Model as JSON
}

// newPod starts a workload's pod. It gets the variables in defaultEnv and those of its pool, except any that the user's env sets.
func (b *builder) newPod(app string, workload settings.Workload, defaultEnv map[string]string) (*pod, error) {
	p := &pod{app: app, workload: workload, annotations: pulumi.StringMap{}}
	p.container = corev1.ContainerArgs{
		Name:            pulumi.String(app),
		Image:           layer.SecretIf(workload.HoldsSecret, pulumi.String(workload.Image)),
		Command:         p.literals(workload.Command),
		Args:            p.literals(workload.Args),
		Resources:       resources(workload.Requests, workload.Limits, workload.GPUs),
		SecurityContext: corev1.SecurityContextArgs{AllowPrivilegeEscalation: pulumi.Bool(false)},
	}
	if err := b.setEnvironment(p, defaultEnv); err != nil {
		return nil, err
	}

	// NCCL and PyTorch's loaders need more than the 64 MiB default. It counts against the memory limit.
	p.mount("shm", "/dev/shm", corev1.VolumeArgs{EmptyDir: corev1.EmptyDirVolumeSourceArgs{
		Medium: pulumi.String("Memory"), SizeLimit: pulumi.String(mebibytes(workload.Limits.MemoryMiB / 2)),
	}})
	if workload.MountsModels {
		maps.Copy(p.annotations, pulumi.ToStringMap(b.plan.Storage.PodAnnotations))
		// Pulumi deletes whatever uses a claim's own output before it replaces the claim. The gateway would then forget the
		// model, so there the Deployments stay, and the operator stops their pods.
		claim := pulumi.StringInput(b.main.claim)
		if b.plan.Gateway != nil && b.main.volume != nil && app != gpuPodApp {
			claim = pulumi.String(contract.ClaimName)
		}
		p.mount("models", settings.ModelsMountPath, corev1.VolumeArgs{
			PersistentVolumeClaim: corev1.PersistentVolumeClaimVolumeSourceArgs{ClaimName: claim},
		})
	}
	return p, nil
}

func (b *builder) setEnvironment(p *pod, defaultEnv map[string]string) error {
	var own pulumi.StringInput
	if len(p.workload.Env) > 0 {
		var err error
		if own, err = b.secret(p.app+"-env", objectMeta(b.main.name, ""), "Opaque", p.workload.Env); err != nil {
			return err
		}
	}
	// The user's Secret comes last, so its values win. The kubelet does not expand $(NAME) in values from a Secret.
	var sources corev1.EnvFromSourceArray
	for _, secret := range []pulumi.StringInput{b.main.hfToken, own} {
		if secret != nil {
			sources = append(sources, corev1.EnvFromSourceArgs{SecretRef: corev1.SecretEnvSourceArgs{Name: secret}})
		}
	}
	defaults := map[string]string{}
	maps.Copy(defaults, defaultEnv)
	maps.Copy(defaults, p.workload.Placement.Env)
	var variables corev1.EnvVarArray
	for _, name := range slices.Sorted(maps.Keys(defaults)) {
		if _, overridden := p.workload.Env[name]; !overridden {
			variables = append(variables, corev1.EnvVarArgs{Name: pulumi.String(name), Value: pulumi.String(defaults[name])})
		}
	}
	if sources != nil {
		p.container.EnvFrom = sources
	}
	if variables != nil {
		p.container.Env = variables
	}
	return nil
}

// literal escapes a command or an argument, in which the kubelet would otherwise expand $(NAME) and $$.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func (p *pod) literals(texts []string) pulumi.StringArrayInput {
	if len(texts) == 0 {
		return nil
	}
	var escaped pulumi.StringArray
	for _, text := range texts {
		escaped = append(escaped, pulumi.String(literal(text)))
	}
	if p.workload.HoldsSecret {
		return pulumi.ToSecret(escaped).(pulumi.StringArrayOutput)
	}
	return escaped
}

func (p *pod) mount(name, path string, volume corev1.VolumeArgs) {
	volume.Name = pulumi.String(name)
	p.volumes = append(p.volumes, volume)
	p.mounts = append(p.mounts, corev1.VolumeMountArgs{Name: pulumi.String(name), MountPath: pulumi.String(path)})
}

// mountProgram ships source files in a ConfigMap. New contents get a new name, which restarts the pod.
func (b *builder) mountProgram(p *pod, path string, source embed.FS, folder string) error {
	entries, err := source.ReadDir(folder)
	if err != nil {
		return err
	}
	files := map[string]string{}
	for _, entry := range entries {
		text, err := source.ReadFile(folder + "/" + entry.Name())
		if err != nil {
			return err
		}
		files[entry.Name()] = string(text)
	}
	program, err := b.configMap(p.app+"-program", objectMeta(b.main.name, ""), pulumi.ToStringMap(files))
	if err != nil {
		return err
	}
	p.mount("program", path, corev1.VolumeArgs{ConfigMap: corev1.ConfigMapVolumeSourceArgs{Name: program.Metadata.Name()}})
	return nil
}

func (b *builder) podSpec(p *pod, priorityClass string) corev1.PodSpecArgs {
	p.container.VolumeMounts = p.mounts
	spec := placedPodSpec(p.workload.Placement, b.main.pullSecret, p.container)
	spec.ServiceAccountName = pulumi.String(b.main.ServiceAccount)
	spec.Volumes = p.volumes
	spec.PriorityClassName = pulumi.String(priorityClass)
	if p.graceSeconds > 0 {
		spec.TerminationGracePeriodSeconds = pulumi.Int(p.graceSeconds)
	}
	return spec
}

func unprivileged() corev1.SecurityContextArgs {
	return corev1.SecurityContextArgs{
		RunAsNonRoot:             pulumi.Bool(true),
		RunAsUser:                pulumi.Int(65532),
		RunAsGroup:               pulumi.Int(65532),
		ReadOnlyRootFilesystem:   pulumi.Bool(true),
		AllowPrivilegeEscalation: pulumi.Bool(false),
		Capabilities:             corev1.CapabilitiesArgs{Drop: pulumi.ToStringArray([]string{"ALL"})},
	}
}
