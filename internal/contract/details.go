package contract

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
)

// ParseDetails reads the JSON in DetailsVariable. Empty text, as an older stack gives, means no details.
func ParseDetails(document string) (details Details, err error) {
	if err := json.Unmarshal([]byte(cmp.Or(document, "{}")), &details); err != nil {
		return details, fmt.Errorf("%s: %w; it takes the JSON that the stack writes", DetailsVariable, err)
	}
	return details, nil
}

// IsTeam reports whether a namespace is known to be a team's.
func (d Details) IsTeam(namespace string) bool {
	return d.MainNamespace != "" && namespace != d.MainNamespace
}

// IsRetired reports whether a namespace is that of a team whose work is to stop.
func (d Details) IsRetired(namespace string) bool { return slices.Contains(d.Retired, namespace) }

// Replicas gives the GPUs of each pod that the stack's Deployments keep room for in a pool, the largest
// first. If the stack did not give the sizes, each pod counts as one GPU. The caller may change the slice.
func (p *Platform) Replicas(pool string) []int {
	if sizes, told := p.ReplicaGPUs[pool]; told {
		return slices.SortedFunc(slices.Values(sizes), func(a, b int) int { return b - a })
	}
	return slices.Repeat([]int{1}, p.Pools[pool].ReservedGPUs)
}
