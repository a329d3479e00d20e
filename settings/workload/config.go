package workload

// WorkloadConfig has the keys that every workload has.
type WorkloadConfig struct {
	Enabled *bool  `key:"enabled"`
	Image   string `key:"image" secret:"kept"`
	GPUs    *int   `key:"gpus" range:"0,1000"`
	Pool    string `key:"pool" as:"name"` // empty for the default pool
}

// Common gives these keys of a section that embeds them.
func (c WorkloadConfig) Common() WorkloadConfig { return c }

// DeploymentConfig adds the keys of a workload that keeps running.
type DeploymentConfig struct {
	WorkloadConfig
	Replicas *int              `key:"replicas" range:"0,1000"`
	Env      map[string]string `key:"env" as:"verbatim" secret:"kept"`
}
