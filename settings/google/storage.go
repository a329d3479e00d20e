package google

import (
	"fmt"

	"gke-gpu-platform/settings/pools"
	"gke-gpu-platform/settings/workload"
)

// BucketStorage describes a claim on a namespace's bucket.
func BucketStorage() workload.Storage {
	sidecar := pools.Resources{MilliCPU: 250, MemoryMiB: 256}
	return workload.Storage{
		// Kubernetes wants a class and a size. The class only pairs the claim with its volume, and the size limits nothing.
		Class: "gcs-fuse", Size: "1Ti", AccessMode: workload.ReadWriteMany, Sidecar: sidecar,
		PodAnnotations: map[string]string{
			"gke-gcsfuse/volumes":                   "true",
			"gke-gcsfuse/cpu-request":               fmt.Sprintf("%dm", sidecar.MilliCPU),
			"gke-gcsfuse/memory-request":            fmt.Sprintf("%dMi", sidecar.MemoryMiB),
			"gke-gcsfuse/ephemeral-storage-request": "1Gi",
			// "0" is no limit. A CPU limit slows every read, and the mount dies with a sidecar that runs out of memory.
			"gke-gcsfuse/cpu-limit":    "0",
			"gke-gcsfuse/memory-limit": "0",
			// A limit on the sidecar would cap the whole pod, and evict it while it downloads a model.
			"gke-gcsfuse/ephemeral-storage-limit": "0",
		},
	}
}
