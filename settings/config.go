package settings

import "strings"

// config is the stack's config as the user wrote it. Its tags are the only list of keys:
//
//	key    the name in the stack file
//	range  the least and the most that a number may be
//	oneOf  the words that a value may be
//	as     "name" folds letter case, "verbatim" changes nothing, "text" also takes any number for its digits,
//	       "off" also takes that word for none
//	only   "google" marks a key that means nothing on an existing cluster
//	secret "kept" marks a key that the layers encrypt in the state when it is set with --secret
type config struct {
	poolConfig
	Pools map[string]poolConfig `key:"pools" only:"google"`

	Namespace string `key:"namespace" as:"name"`
	tenantConfig
	Teams map[string]teamConfig `key:"teams"`

	LLM    llmConfig    `key:"llm"`
	GPUPod gpuPodConfig `key:"gpuPod"`
	RL     rlConfig     `key:"rl"`
	Tuning tuningConfig `key:"tuning"`

	HFToken            string          `key:"hfToken" secret:"kept"`
	RegistryAuth       string          `key:"registryAuth" secret:"kept"`
	Paused             bool            `key:"paused"`
	MaxMonthlyCost     *int            `key:"maxMonthlyCost" range:"0,1000000000" only:"google"`
	AuthorizedNetworks []string        `key:"authorizedNetworks" only:"google" secret:"kept"`
	DeletionProtection bool            `key:"deletionProtection"`
	ExistingCluster    *existingConfig `key:"existingCluster"`
}

type poolConfig struct {
	GPUType      string   `key:"gpuType" as:"name" only:"google"`
	GPUCount     int      `key:"gpuCount" range:"1,64" only:"google"`
	MachineType  string   `key:"machineType" as:"name" only:"google"`
	MinNodes     int      `key:"minNodes" range:"0,1000" only:"google"`
	MaxNodes     int      `key:"maxNodes" range:"0,1000" only:"google"`
	Capacity     string   `key:"capacity" as:"name" only:"google"`
	Reservation  string   `key:"reservation" as:"name" only:"google"`
	GPUZones     []string `key:"gpuZones" as:"name" only:"google"`
	TimeSharing  int      `key:"timeSharing" range:"0,48" as:"off" only:"google"`
	MIGPartition string   `key:"migPartition" as:"off" only:"google"`
	DiskSizeGB   int      `key:"diskSizeGb" range:"50,65536" only:"google"`
}

type tenantConfig struct {
	GPUQuota *int   `key:"gpuQuota" range:"0,1000000"`
	Bucket   string `key:"bucket" as:"name" only:"google"`
}

type teamConfig struct {
	tenantConfig
	Members []string `key:"members"`
}

type workloadConfig struct {
	Enabled bool   `key:"enabled"`
	Image   string `key:"image" secret:"kept"`
	GPUs    int    `key:"gpus" range:"0,1000"`
	Pool    string `key:"pool" as:"name"`
}

type deploymentConfig struct {
	workloadConfig
	Replicas int               `key:"replicas" range:"0,1000"`
	Env      map[string]string `key:"env" as:"verbatim" secret:"kept"`
}

type llmConfig struct {
	deploymentConfig
	Model    string            `key:"model" secret:"kept"`
	Args     []string          `key:"args" as:"verbatim" secret:"kept"`
	Adapters map[string]string `key:"adapters" secret:"kept"`
}

type gpuPodConfig struct {
	workloadConfig
	Command []string `key:"command" as:"verbatim" secret:"kept"`
}

type rlConfig struct {
	deploymentConfig
	Command      []string `key:"command" as:"verbatim" secret:"kept"`
	AllowedCIDRs []string `key:"allowedCidrs" secret:"kept"`
}

type tuningConfig struct {
	Enabled         bool   `key:"enabled"`
	Sample          bool   `key:"sample"`
	TrainerImage    string `key:"trainerImage" secret:"kept"`
	OperatorImage   string `key:"operatorImage" secret:"kept"`
	ImageRepository string `key:"imageRepository" secret:"kept"`

	SampleSpec sampleConfig `key:"sampleSpec" secret:"kept"`
}

type existingConfig struct {
	Kubeconfig   string            `key:"kubeconfig" secret:"kept"`
	Context      string            `key:"context" secret:"kept"`
	NodeSelector map[string]string `key:"nodeSelector"`
	RuntimeClass string            `key:"runtimeClass" as:"name"`
	StorageClass string            `key:"storageClass" as:"name"`
	StorageSize  string            `key:"storageSize"`
	AccessMode   string            `key:"accessMode" as:"name"`
}

// Defaults that the docs and other packages' tests refer to.
const (
	DefaultModel        = "Qwen/Qwen3-0.6B"
	DefaultLLMImage     = "vllm/vllm-openai:v0.30.0"
	DefaultGPUPodImage  = "nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0"
	DefaultRLImage      = "pytorch/pytorch:2.13.0-cuda13.0-cudnn9-runtime"
	DefaultTrainerImage = "axolotlai/axolotl:0.18.0-py3.12-cu130-2.12.0"

	// MainPool is the pool that the top-level keys describe.
	MainPool = "gpu"
	// SystemPool runs everything that needs no GPU.
	SystemPool = "system"
	// OperatorNamespace holds the ModelTuning operator.
	OperatorNamespace = "modeltuning-system"
)

// Limits, all well above real use.
const (
	maxPools      = 100
	maxEntries    = 200 // teams, and of any other list or map
	maxTextBytes  = 64 << 10
	maxTotalNodes = 4000 // what the VPC's ranges have room for
)

func (c *config) setDefaults() {
	c.poolConfig.setDefaults()
	c.Namespace = "llm"
	c.LLM.workloadConfig = workloadConfig{Enabled: true, Image: DefaultLLMImage, GPUs: 1, Pool: MainPool}
	c.LLM.Replicas, c.LLM.Model = 1, DefaultModel
	c.GPUPod.workloadConfig = workloadConfig{Enabled: true, Image: DefaultGPUPodImage, GPUs: 1, Pool: MainPool}
	c.RL.workloadConfig = workloadConfig{Enabled: true, Image: DefaultRLImage, Pool: MainPool}
	c.RL.Replicas = 1
	c.Tuning = tuningConfig{Enabled: true, Sample: true, TrainerImage: DefaultTrainerImage}
	c.Tuning.SampleSpec.setDefaults()
	c.DeletionProtection = true
}

func (c *poolConfig) setDefaults() {
	c.GPUType, c.GPUCount, c.MaxNodes, c.Capacity = "nvidia-l4", 1, 2, string(OnDemand)
}

// adviceOn answers for the keys that GKE's own tools have, to which the nearest spelling would be a false lead.
func (*poolConfig) adviceOn(name string) string {
	switch strings.ToLower(name) {
	case "disktype":
		return "the disk's type follows from the GPU, as docs/gpus.md lists; remove it. diskSizeGb sets the size"
	case "imagetype":
		return "every node runs Container-Optimized OS; remove it"
	case "spot", "preemptible":
		return "set capacity to spot instead"
	case "nodecount", "numnodes", "initialnodecount":
		return "pools scale by themselves; set minNodes and maxNodes instead"
	case "zone", "zones", "region", "location", "nodelocations":
		return "gcp:zone or gcp:region places the cluster, and gpuZones a pool; set one of those instead"
	case "project", "projectid":
		return "set gcp:project instead"
	}
	return ""
}

func (c *existingConfig) setDefaults() {
	c.StorageSize, c.AccessMode = "100Gi", "readwriteonce"
}
