package job

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	v1 "gke-gpu-platform/operator/api/v1"
	"gke-gpu-platform/operator/platform"
)

func (b Builder) container(run *v1.ModelTuning, mounts []corev1.VolumeMount) corev1.Container {
	request, limit := b.Platform.PodSize(b.pool(run), int(run.Spec.GPUs))
	return corev1.Container{
		Name:         Container,
		Image:        cmp.Or(run.Spec.Image, b.Platform.TrainerImage),
		Command:      command(&run.Spec),
		Env:          append(b.env(run), rendezvous(run)...),
		VolumeMounts: mounts,
		Resources: corev1.ResourceRequirements{
			Requests: resources(request, run.Spec.GPUs),
			Limits:   resources(limit, run.Spec.GPUs),
		},
		TerminationMessagePath:   corev1.TerminationMessagePathDefault,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext:          &corev1.SecurityContext{AllowPrivilegeEscalation: new(false)},
	}
}

func command(spec *v1.Spec) []string {
	if spec.OwnTrainer() {
		var words []string
		for _, word := range spec.Command {
			words = append(words, literal(word))
		}
		return words
	}
	// With several ranks the trainer starts torchrun itself, which as process 1 would ignore SIGTERM while it waits for other nodes.
	return []string{"python", "-m", "trainer", "train"}
}

func (b Builder) env(run *v1.ModelTuning) []corev1.EnvVar {
	values := map[string]string{
		"TUNING_SETTINGS":          settingsDir + "/" + settingsFile,
		"PYTHONPATH":               pythonPath,
		"PYTHONUNBUFFERED":         "1",
		"HF_HOME":                  "/tmp/huggingface",
		"HF_HUB_DISABLE_TELEMETRY": "1",
	}
	maps.Copy(values, b.pool(run).Env)
	if run.Spec.GPUs == 0 {
		values["OMP_NUM_THREADS"] = "1" // PyTorch would count the node's cores, not the pod's one.
	}
	var env []corev1.EnvVar
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, corev1.EnvVar{Name: name, Value: literal(values[name])})
	}
	if secret := b.Platform.Namespaces[run.Namespace].HFTokenSecret; secret != "" {
		env = append(env, corev1.EnvVar{Name: "HF_TOKEN", ValueFrom: &corev1.EnvVarSource{
			SecretKeyRef: &corev1.SecretKeySelector{
				LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: "HF_TOKEN", Optional: new(true),
			},
		}})
	}
	return env
}

// rendezvous returns the variables, which torchrun reads in place of flags, by which a run's processes find each other.
func rendezvous(run *v1.ModelTuning) []corev1.EnvVar {
	if !severalRanks(&run.Spec) {
		return nil
	}
	rank, master := corev1.EnvVar{Name: "PET_NODE_RANK", Value: "0"}, "127.0.0.1"
	if run.Spec.Nodes > 1 {
		rank.Value, rank.ValueFrom = "", &corev1.EnvVarSource{FieldRef: annotationField(batchv1.JobCompletionIndexAnnotation)}
		master = run.Status.Job + "-0." + serviceName(run)
	}
	return []corev1.EnvVar{
		{Name: "PET_NNODES", Value: strconv.Itoa(int(run.Spec.Nodes))},
		{Name: "PET_NPROC_PER_NODE", Value: strconv.Itoa(max(int(run.Spec.GPUs), 1))},
		rank,
		{Name: "PET_MASTER_ADDR", Value: master},
		{Name: "PET_MASTER_PORT", Value: "29500"},
		// The last node may have to be created, and pull the image, while the first one waits.
		// The operator gives up on such a start sooner than this.
		{Name: "PET_RDZV_CONF", Value: "timeout=3600"},
		// By default torchrun kills its ranks 30 seconds after SIGTERM, even if they are still saving a checkpoint.
		{Name: "TORCH_ELASTIC_SHUTDOWN_TIMEOUT", Value: strconv.FormatInt(graceSeconds-10, 10)},
	}
}

func severalRanks(spec *v1.Spec) bool { return spec.GPUs > 1 || spec.Nodes > 1 }

// literal keeps the kubelet from expanding $(NAME) and $$.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func resources(amount platform.Amount, gpus int32) corev1.ResourceList {
	list := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(amount.MilliCPU), resource.DecimalSI),
		corev1.ResourceMemory: *mebibytes(amount.MemoryMiB),
	}
	if gpus > 0 {
		list[platform.GPU] = *resource.NewQuantity(int64(gpus), resource.DecimalSI)
	}
	return list
}

func mebibytes(n int) *resource.Quantity {
	return resource.NewQuantity(int64(n)<<20, resource.BinarySI)
}
