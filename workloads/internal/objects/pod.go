package objects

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

// Pod is a one-container pod in the main namespace while it is being put together.
type Pod struct {
	Container    corev1.ContainerArgs
	Volumes      corev1.VolumeArray
	Mounts       corev1.VolumeMountArray
	Annotations  pulumi.StringMap
	GraceSeconds int                // 0 for Kubernetes' default
	Served       pulumi.StringInput // for a model behind the gateway, its contract.Model as JSON

	scope    Scope
	main     *Tenant
	app      string
	workload settings.Workload
}

// NewPod starts a workload's pod. It gets the variables in defaultEnv and those of its pool, except any that the user's
// env sets.
func NewPod(s Scope, main *Tenant, app string, workload settings.Workload, defaultEnv map[string]string) (*Pod, error) {
	p := &Pod{scope: s, main: main, app: app, workload: workload, Annotations: pulumi.StringMap{}}
	p.Container = corev1.ContainerArgs{
		Name:            pulumi.String(app),
		Image:           layer.SecretIf(workload.HoldsSecret, pulumi.String(workload.Image)),
		Command:         p.Literals(workload.Command),
		Args:            p.Literals(workload.Args),
		Resources:       Resources(workload.Requests, workload.Limits, workload.GPUs),
		SecurityContext: corev1.SecurityContextArgs{AllowPrivilegeEscalation: pulumi.Bool(false)},
	}
	if err := p.setEnvironment(defaultEnv); err != nil {
		return nil, err
	}

	// NCCL and PyTorch's loaders need more than the 64 MiB default. It counts against the memory limit.
	p.Mount("shm", "/dev/shm", corev1.VolumeArgs{EmptyDir: corev1.EmptyDirVolumeSourceArgs{
		Medium: pulumi.String("Memory"), SizeLimit: pulumi.String(mebibytes(workload.Limits.MemoryMiB / 2)),
	}})
	if workload.MountsModels {
		maps.Copy(p.Annotations, pulumi.ToStringMap(s.Plan.Storage.PodAnnotations))
		// Pulumi deletes whatever uses a claim's own output before it replaces the claim. The gateway would then forget the
		// model, so there the Deployments stay, and the operator stops their pods.
		claim := pulumi.StringInput(main.Claim)
		if s.Plan.Gateway != nil && main.Bucket != nil && app != contract.GPUPodApp {
			claim = pulumi.String(contract.ClaimName)
		}
		p.Mount("models", settings.ModelsMountPath, corev1.VolumeArgs{
			PersistentVolumeClaim: corev1.PersistentVolumeClaimVolumeSourceArgs{ClaimName: claim},
		})
	}
	return p, nil
}

func (p *Pod) setEnvironment(defaultEnv map[string]string) error {
	own, err := p.scope.Secret(p.app+"-env", p.main.Ref, SecretContents{"Opaque", p.workload.Env})
	if err != nil {
		return err
	}
	// The user's Secret comes last, so its values win. The kubelet does not expand $(NAME) in values from a Secret.
	var sources corev1.EnvFromSourceArray
	for _, secret := range []pulumi.StringInput{p.main.HFTokenSecret, own} {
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
		p.Container.EnvFrom = sources
	}
	if variables != nil {
		p.Container.Env = variables
	}
	return nil
}

// Literal escapes a command or an argument, in which the kubelet would otherwise expand $(NAME) and $$.
func Literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// Literals escapes a command or its arguments, and marks them secret if the workload's config is secret.
func (p *Pod) Literals(texts []string) pulumi.StringArrayInput {
	if len(texts) == 0 {
		return nil
	}
	var escaped pulumi.StringArray
	for _, text := range texts {
		escaped = append(escaped, pulumi.String(Literal(text)))
	}
	if p.workload.HoldsSecret {
		return pulumi.ToSecret(escaped).(pulumi.StringArrayOutput)
	}
	return escaped
}

// Mount adds a volume, and mounts it at path.
func (p *Pod) Mount(name, path string, volume corev1.VolumeArgs) {
	volume.Name = pulumi.String(name)
	p.Volumes = append(p.Volumes, volume)
	p.Mounts = append(p.Mounts, corev1.VolumeMountArgs{Name: pulumi.String(name), MountPath: pulumi.String(path)})
}

// MountProgram ships source files in a ConfigMap. New contents get a new name, which restarts the pod.
func (p *Pod) MountProgram(path string, source embed.FS) error {
	entries, err := source.ReadDir(".")
	if err != nil {
		return err
	}
	files := map[string]string{}
	for _, entry := range entries {
		text, err := source.ReadFile(entry.Name())
		if err != nil {
			return err
		}
		files[entry.Name()] = string(text)
	}
	program, err := p.scope.ConfigMap(p.app+"-program", Meta(p.main.Ref, ""), pulumi.ToStringMap(files))
	if err != nil {
		return err
	}
	p.Mount("program", path, corev1.VolumeArgs{
		ConfigMap: corev1.ConfigMapVolumeSourceArgs{Name: program.Metadata.Name()},
	})
	return nil
}

// Spec is the finished pod's spec.
func (p *Pod) Spec(priorityClass string) corev1.PodSpecArgs {
	p.Container.VolumeMounts = p.Mounts
	spec := PlacedPodSpec(p.workload.Placement, p.main.PullSecret, p.Container)
	spec.ServiceAccountName = pulumi.String(p.main.ServiceAccount)
	spec.Volumes = p.Volumes
	spec.PriorityClassName = pulumi.String(priorityClass)
	if p.GraceSeconds > 0 {
		spec.TerminationGracePeriodSeconds = pulumi.Int(p.GraceSeconds)
	}
	return spec
}

// Unprivileged is the security context of a container that needs no root and writes only to its volumes.
func Unprivileged() corev1.SecurityContextArgs {
	return corev1.SecurityContextArgs{
		RunAsNonRoot:             pulumi.Bool(true),
		RunAsUser:                pulumi.Int(65532),
		RunAsGroup:               pulumi.Int(65532),
		ReadOnlyRootFilesystem:   pulumi.Bool(true),
		AllowPrivilegeEscalation: pulumi.Bool(false),
		Capabilities:             corev1.CapabilitiesArgs{Drop: pulumi.ToStringArray([]string{"ALL"})},
	}
}

// TokenProjection is a token of the pod's service account. Without an audience, it is for the API server.
func TokenProjection(file string, audience pulumi.StringPtrInput) corev1.VolumeProjectionArgs {
	return corev1.VolumeProjectionArgs{ServiceAccountToken: corev1.ServiceAccountTokenProjectionArgs{Path: pulumi.String(file), Audience: audience}}
}

// Projected is a volume made of several sources.
func Projected(sources ...corev1.VolumeProjectionInput) corev1.VolumeArgs {
	return corev1.VolumeArgs{Projected: corev1.ProjectedVolumeSourceArgs{Sources: corev1.VolumeProjectionArray(sources)}}
}
