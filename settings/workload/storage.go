package workload

import "gke-gpu-platform/settings/pools"

// ReadWriteMany is the access mode of a volume that pods on several nodes can mount.
const ReadWriteMany = "ReadWriteMany"

// Storage describes the claim that each namespace gets.
type Storage struct {
	Class          string // empty for the cluster's default
	Size           string
	AccessMode     string
	PodAnnotations map[string]string // for pods that mount it
	Sidecar        pools.Resources   // what GKE adds to those pods
	FileCacheMiB   int               // how much of a bucket each pod may keep on its node's disk; 0 without a bucket
}

// SidecarOf is what the cluster adds to a workload's pod.
func (s Storage) SidecarOf(workload *Workload) pools.Resources {
	if workload.MountsModels {
		return s.Sidecar
	}
	return pools.Resources{}
}
