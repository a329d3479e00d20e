package settings

import (
	"gke-gpu-platform/settings/google"
	"gke-gpu-platform/settings/pools"
	"gke-gpu-platform/settings/serving"
	"gke-gpu-platform/settings/teams"
)

// Config has a field for each key in docs/reference/config.md. A field with its zero value is a key that is not set,
// and gets its default. That is why a field is a pointer wherever 0 or false is a choice of its own.
// Package decode explains the tags. The keys inside a section are in the package of the section's subject.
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

// SetDefaults gives each key its default.
func (c *Config) SetDefaults() {
	c.Namespace, c.DefaultPool, c.DeletionProtection = "llm", MainPool, new(true)
	c.PoolConfig.SetDefaults()
	c.Tuning.SetDefaults()
	c.Gateway.SetDefaults()
	c.Maintenance.SetDefaults()
	c.Monitoring.SetDefaults()
	for _, section := range c.workloadSections() {
		section.SetDefaults()
	}
}

func (c *Config) googleKeys() google.Config {
	return google.Config{
		AuthorizedNetworks: c.AuthorizedNetworks, Network: c.Network,
		ClusterName: c.ClusterName, ReleaseChannel: c.ReleaseChannel, SecurityGroup: c.SecurityGroup,
		Maintenance: c.Maintenance, Monitoring: c.Monitoring, Budget: c.Budget,
	}
}

func (c *Config) poolKeys() pools.Config {
	return pools.Config{Main: c.PoolConfig, Others: c.Pools, Default: c.DefaultPool}
}

func (c *Config) servingKeys() serving.Config {
	return serving.Config{
		LLM: c.LLM, Models: c.Models, Gateway: c.Gateway, Teams: c.Teams, Bucket: c.Bucket, HFToken: c.HFToken,
	}
}

func (c *Config) teamKeys() teams.Config {
	return teams.Config{
		Namespace: c.Namespace, NamespaceConfig: c.NamespaceConfig, HFToken: c.HFToken, RegistryAuth: c.RegistryAuth,
		Teams: c.Teams, Queue: c.Queue,
	}
}
