package settings

// DefaultGPUPodImage adds two vectors on the GPU and exits.
const DefaultGPUPodImage = "nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0"

// GPUPodConfig is the section gpuPod.
type GPUPodConfig struct {
	WorkloadConfig
	Command []string `key:"command" as:"verbatim" secret:"kept"`
}

func (c *GPUPodConfig) setDefaults() {
	c.Enabled, c.Image, c.GPUs = new(true), DefaultGPUPodImage, new(1)
}

func (*GPUPodConfig) minimum() Resources { return Resources{MilliCPU: 100, MemoryMiB: 512} }

func (c *GPUPodConfig) resolve(r *resolver) {
	pod := &Workload{Command: c.Command, Replicas: 1, RunsOnce: true}
	if *c.GPUs == 0 {
		r.Fail("gpuPod.gpus", "0 leaves the GPU Pod without a GPU; use 1 or more, or set gpuPod.enabled to false")
	} else if _, placed := r.place("gpuPod", c.WorkloadConfig, pod, c.minimum()); placed {
		r.plan.GPUPod = pod
	}
}
