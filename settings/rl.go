package settings

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"gke-gpu-platform/settings/internal/check"
	"gke-gpu-platform/settings/internal/decode"
	"gke-gpu-platform/settings/internal/words"
	"gke-gpu-platform/settings/workload"
)

// rlEnvironments are those of Gymnasium that need no further package, each with whether its actions are continuous.
// The agent's tests check them against the pinned Gymnasium.
var rlEnvironments = map[string]bool{
	"Acrobot-v1": false, "CartPole-v0": false, "CartPole-v1": false, "MountainCar-v0": false,
	"CliffWalking-v1": false, "CliffWalkingSlippery-v1": false, "FrozenLake-v1": false, "FrozenLake8x8-v1": false, "Taxi-v4": false,
	"MountainCarContinuous-v0": true, "Pendulum-v1": true,
}

// Gymnasium's way to name an environment that a module registers: MODULE:ID.
var ownEnvironmentPattern = regexp.MustCompile(`^[A-Za-z_][\w.]{0,99}:\w[\w./-]{0,99}$`)

// RLConfig is the section rl.
type RLConfig struct {
	DeploymentConfig
	Command      []string `key:"command" as:"verbatim" secret:"kept"`
	Environment  string   `key:"environment"`
	Algorithm    string   `key:"algorithm" as:"name" oneOf:"ppo,a2c,dqn,sac,td3"`
	Steps        int      `key:"steps" range:"1,2000000000"`
	AllowedCIDRs []string `key:"allowedCidrs" secret:"kept"`
}

// RL is the reinforcement learning agent.
type RL struct {
	Workload
	BuiltIn                bool
	AllowedCIDRs           []string
	Environment, Algorithm string
	Steps                  int // 0 leaves it to the agent
}

// SetDefaults gives each key its default.
func (c *RLConfig) SetDefaults() {
	c.Enabled, c.Image, c.GPUs, c.Replicas = new(true), DefaultRLImage, new(0), new(1)
	c.Environment, c.Algorithm = "CartPole-v1", "ppo"
}

// Minimum is the least CPU and memory that its container can work with.
func (*RLConfig) Minimum() Resources { return Resources{MilliCPU: 500, MemoryMiB: 2048} }

// resolveRL returns nil if the agent is off, or can't be placed on a pool.
func resolveRL(r *decode.Report, c RLConfig, cluster workload.Cluster) *RL {
	if !*c.Enabled {
		return nil
	}
	rl := &RL{BuiltIn: c.Image == DefaultRLImage && len(c.Command) == 0}
	rl.AllowedCIDRs = check.CIDRs(r, "rl.allowedCidrs", c.AllowedCIDRs)
	rl.Command, rl.HasLoadBalancer = c.Command, true
	// A ReadWriteOnce volume would be tied to the agent's node, and no run could mount it.
	rl.MountsModels = cluster.Storage.AccessMode == ReadWriteMany
	minimum := c.Minimum()
	if rl.BuiltIn {
		c.resolveTask(r, rl)
		// The built-in agent needs less than the minimum, so the volume's sidecar takes no more room on the node.
		minimum = minimum.Minus(cluster.Storage.SidecarOf(&rl.Workload))
	}
	for _, key := range rlTaskKeys {
		if !rl.BuiltIn && r.GivenKeys[key] {
			r.Warn(key, "has no effect, because rl.image or rl.command replaces the built-in agent")
		}
	}
	if *c.GPUs == 0 && r.GivenKeys["rl.pool"] {
		r.Warn("rl.pool", "has no effect while rl.gpus is 0")
	}
	if _, placed := cluster.PlaceDeployment(r, "rl", c.DeploymentConfig, &rl.Workload, minimum); placed {
		return rl
	}
	return nil
}

var rlTaskKeys = []string{"rl.environment", "rl.algorithm", "rl.steps"}

// resolveTask checks what the built-in agent is to learn.
func (c *RLConfig) resolveTask(r *decode.Report, rl *RL) {
	rl.Environment, rl.Algorithm, rl.Steps = c.Environment, c.Algorithm, c.Steps
	// A single agent on the default task learns it again in seconds, which is not worth a warning.
	if !rl.MountsModels && (*c.Replicas > 1 || slices.ContainsFunc(rlTaskKeys, func(key string) bool { return r.GivenKeys[key] })) {
		r.Warn("existingCluster.accessMode", "is ReadWriteOnce, so the RL agent can't use the volume: each of its pods learns by itself, from the start; "+
			"use ReadWriteMany to keep one policy")
	}
	names := slices.Sorted(maps.Keys(rlEnvironments))
	if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, c.Environment) }); i >= 0 {
		rl.Environment = names[i]
	}
	switch continuous, known := rlEnvironments[rl.Environment]; {
	case ownEnvironmentPattern.MatchString(rl.Environment):
	case !known:
		r.Fail("rl.environment", "%q is not among the environments that the built-in agent can run; %s (docs/administrators/rl.md says how to bring your own)",
			c.Environment, words.Suggest(c.Environment, names))
	case continuous && c.Algorithm == "dqn":
		r.Fail("rl.algorithm", "dqn picks one of a few actions, and those of %s are continuous; use ppo, a2c, sac or td3", rl.Environment)
	case !continuous && (c.Algorithm == "sac" || c.Algorithm == "td3"):
		r.Fail("rl.algorithm", "%s needs continuous actions, and those of %s are discrete; use ppo, a2c or dqn", c.Algorithm, rl.Environment)
	}
}
