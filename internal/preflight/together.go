package preflight

import (
	"slices"
	"strings"
)

// Together gives a message for each value that is allowed, but not in this run. It mirrors the trainer's check_together.
func Together(given map[string]string, method, objective string, ranks int) (problems []string) {
	value := func(name string) string { return strings.ToLower(strings.TrimFunc(given[name], isPythonSpace)) }
	refuse := func(applies bool, message string) {
		if applies {
			problems = append(problems, message)
		}
	}
	rewards, sharded := items(value("rewards")), value("sharding") == "fsdp"
	rewardsPattern := slices.ContainsFunc(rewards, func(item string) bool {
		name, _, _ := strings.Cut(item, "=")
		return strings.TrimSpace(name) == "pattern"
	})
	refuse(objective == "grpo" && len(rewards) == 0, "objective grpo needs the parameter rewards, such as number")
	refuse(rewardsPattern && value("grpoPattern") == "", "the reward pattern needs the parameter grpoPattern")
	refuse(objective == "kto" && pythonFloat(value("batchSize")) < 2, "objective kto compares the rows of a batch, so batchSize must be 2 or more")
	refuse(sharded && method == "qlora", "a model in 4 bits is not sharded; use method lora with sharding fsdp")
	refuse(sharded && ranks < 2, "sharding fsdp needs more than one GPU; raise gpus or nodes")
	return problems
}
