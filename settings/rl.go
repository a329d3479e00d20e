package settings

// DefaultRLImage has the PyTorch that the built-in agent needs.
const DefaultRLImage = "pytorch/pytorch:2.13.0-cuda13.0-cudnn9-runtime"

// RLConfig is the section rl.
type RLConfig struct {
	DeploymentConfig
	Command      []string `key:"command" as:"verbatim" secret:"kept"`
	AllowedCIDRs []string `key:"allowedCidrs" secret:"kept"`
}

// RL is the reinforcement learning agent.
type RL struct {
	Workload
	BuiltIn      bool
	AllowedCIDRs []string
}

func (c *RLConfig) setDefaults() {
	c.Enabled, c.Image, c.GPUs, c.Pool, c.Replicas = new(true), DefaultRLImage, new(0), MainPool, new(1)
}

func (*RLConfig) minimum() Resources { return Resources{MilliCPU: 500, MemoryMiB: 2048} }

func (c *RLConfig) resolve(r *resolver) {
	rl := &RL{BuiltIn: c.Image == DefaultRLImage && len(c.Command) == 0, AllowedCIDRs: r.cidrs("rl.allowedCidrs", c.AllowedCIDRs)}
	rl.Command, rl.HasLoadBalancer = c.Command, true
	rl.MountsModels = !rl.BuiltIn && r.plan.Storage.AccessMode == ReadWriteMany
	if *c.GPUs == 0 && r.GivenKeys["rl.pool"] {
		r.Warn("rl.pool", "has no effect while rl.gpus is 0")
	}
	if _, placed := r.placeDeployment("rl", c.DeploymentConfig, &rl.Workload, c.minimum()); placed {
		r.plan.RL = rl
	}
}
