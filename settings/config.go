package settings

import (
	"strings"

	"gke-gpu-platform/internal/contract"
)

// Config has a field for each key in docs/config.md. A field with its zero value is a key that is not set,
// and gets its default. That is why a field is a pointer wherever 0 or false is a choice of its own.
// Package decode explains the tags.
type Config struct {
	PoolConfig
	Pools       map[string]PoolConfig `key:"pools" only:"google"`
	DefaultPool string                `key:"defaultPool" as:"name" only:"google"`

	Namespace string `key:"namespace" as:"name"`
	NamespaceConfig
	Teams map[string]TeamConfig `key:"teams"`
	Queue string                `key:"queue" as:"name" oneOf:"builtin,kueue"`

	// These are the kinds of workload. See workloadSection.
	LLM    LLMConfig    `key:"llm"`
	GPUPod GPUPodConfig `key:"gpuPod"`
	RL     RLConfig     `key:"rl"`

	Models  map[string]LLMConfig `key:"models" as:"text"`
	Gateway GatewayConfig        `key:"gateway"`

	Tuning             TuningConfig           `key:"tuning"`
	HFToken            string                 `key:"hfToken" secret:"kept"`
	RegistryAuth       string                 `key:"registryAuth" secret:"kept"`
	Paused             bool                   `key:"paused"`
	MaxMonthlyCost     *int                   `key:"maxMonthlyCost" range:"0,1000000000" only:"google"`
	AuthorizedNetworks []string               `key:"authorizedNetworks" only:"google" secret:"kept"`
	DeletionProtection *bool                  `key:"deletionProtection"`
	ExistingCluster    *ExistingClusterConfig `key:"existingCluster"`

	Network        NetworkConfig     `key:"network" only:"google"`
	ClusterName    string            `key:"clusterName" as:"name" only:"google"`
	ReleaseChannel string            `key:"releaseChannel" as:"name" oneOf:"rapid,regular,stable" only:"google"`
	Labels         map[string]string `key:"labels" as:"text"`
	Maintenance    MaintenanceConfig `key:"maintenance" only:"google"`
	SecurityGroup  string            `key:"securityGroup" as:"name" only:"google"`
	Monitoring     MonitoringConfig  `key:"monitoring" only:"google"`
	Budget         *BudgetConfig     `key:"budget" only:"google"`
}

// PoolConfig describes a GPU pool.
type PoolConfig struct {
	GPUType      string   `key:"gpuType" as:"name" only:"google"`
	GPUCount     int      `key:"gpuCount" range:"1,64" only:"google"`
	MachineType  string   `key:"machineType" as:"name" only:"google"`
	MinNodes     int      `key:"minNodes" range:"0,1000" only:"google"`
	MaxNodes     *int     `key:"maxNodes" range:"0,1000" only:"google"`
	Capacity     string   `key:"capacity" as:"name" only:"google"`
	Reservation  string   `key:"reservation" as:"name" only:"google"`
	GPUZones     []string `key:"gpuZones" as:"name" only:"google"`
	TimeSharing  int      `key:"timeSharing" range:"0,48" as:"off" only:"google"`
	MIGPartition string   `key:"migPartition" as:"off" only:"google"`
	DiskSizeGB   int      `key:"diskSizeGb" range:"50,65536" only:"google"`

	FallbackPool    string `key:"fallbackPool" as:"name" only:"google"`
	FallbackSeconds int    `key:"fallbackSeconds" range:"10,86400" only:"google"`
}

// NamespaceConfig has the keys that the main namespace and each team share.
type NamespaceConfig struct {
	GPUQuota     *int           `key:"gpuQuota" range:"0,1000000"`
	GPUGuarantee map[string]int `key:"gpuGuarantee" range:"0,1000000" alone:"*"`
	Bucket       string         `key:"bucket" as:"name" only:"google"`
}

// TeamConfig is one entry of teams.
type TeamConfig struct {
	NamespaceConfig
	Members      []string `key:"members"`
	Retired      bool     `key:"retired"`
	HFToken      string   `key:"hfToken" secret:"kept"`
	RegistryAuth string   `key:"registryAuth" secret:"kept"`

	APIKeys         map[string]string `key:"apiKeys" secret:"kept"`
	TokensPerMinute int               `key:"tokensPerMinute" range:"1,1000000000"`
}

// Names with a meaning of their own.
const (
	// MainPool is the pool that the top-level keys describe.
	MainPool = "gpu"
	// SystemPool runs everything that needs no GPU.
	SystemPool = "system"
	// OperatorNamespace holds the ModelTuning operator.
	OperatorNamespace = contract.OperatorNamespace
)

// These limits are well above real use.
const (
	maxPools      = 100
	maxTotalNodes = 4000
)

func (c *Config) setDefaults() {
	c.Namespace, c.DefaultPool, c.DeletionProtection = "llm", MainPool, new(true)
	c.PoolConfig.setDefaults()
	c.Tuning.setDefaults()
	c.Gateway.setDefaults()
	c.Maintenance.setDefaults()
	c.Monitoring.setDefaults()
	for _, section := range c.workloadSections() {
		section.setDefaults()
	}
}

func (c *PoolConfig) setDefaults() {
	c.GPUType, c.GPUCount, c.MaxNodes, c.Capacity = "nvidia-l4", 1, new(2), string(OnDemand)
	c.FallbackSeconds = 600
}

// adviceOn explains the keys that people know from GKE's own tools, for which a spelling suggestion would mislead.
func (*PoolConfig) adviceOn(name string) string {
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
