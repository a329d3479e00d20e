package settings

import (
	"gke-gpu-platform/settings/internal/decode"
	"gke-gpu-platform/settings/workload"
)

// DefaultGPUPodImage adds two vectors on the GPU and exits.
const DefaultGPUPodImage = "nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0"

// GPUPodConfig is the section gpuPod.
type GPUPodConfig struct {
	WorkloadConfig
	Command []string `key:"command" as:"verbatim" secret:"kept"`
}

// SetDefaults gives each key its default.
func (c *GPUPodConfig) SetDefaults() {
	c.Enabled, c.Image, c.GPUs = new(true), DefaultGPUPodImage, new(1)
}

// Minimum is the least CPU and memory that its container can work with.
func (*GPUPodConfig) Minimum() Resources { return Resources{MilliCPU: 100, MemoryMiB: 512} }

// resolveGPUPod returns nil if the pod is off, or can't be placed on a pool.
func resolveGPUPod(r *decode.Report, c GPUPodConfig, cluster workload.Cluster) *Workload {
	if !*c.Enabled {
		return nil
	}
	pod := &Workload{Command: c.Command, Replicas: 1, RunsOnce: true}
	if *c.GPUs == 0 {
		r.Fail("gpuPod.gpus", "0 leaves the GPU Pod without a GPU; use 1 or more, or set gpuPod.enabled to false")
	} else if _, placed := cluster.Place(r, "gpuPod", c.WorkloadConfig, pod, c.Minimum()); placed {
		return pod
	}
	return nil
}
