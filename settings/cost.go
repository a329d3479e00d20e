package settings

import (
	"fmt"
	"math"
	"strings"

	"gke-gpu-platform/catalog"
)

// Cost is an estimate in whole US dollars a month. It is all zero on an existing cluster.
type Cost struct {
	Idle     int // every pool at its minimum
	Running  int // with the nodes that the Deployments hold
	Max      int // every pool at its maximum
	Date     string
	Basis    string
	Unpriced []string // what the three leave out for want of a price
}

const costBasis = "Estimate from list prices in " + catalog.PriceRegion + ", 730 hours a month, with no discounts: nodes, boot disks, " +
	"cluster fee, NAT and load balancer. Spot is counted at the on-demand price where its own is unknown. " +
	"Charges that depend on use are left out: traffic, bucket and image storage, logs, metrics, Hyperdisk performance."

// Summary is the line that every preview and update shows.
func (c Cost) Summary() string {
	if c.Max == 0 {
		return "Cost is not estimated on an existing cluster."
	}
	line := fmt.Sprintf("Estimated cost: $%d a month running, $%d at most (list prices of %s)", c.Running, c.Max, c.Date)
	if len(c.Unpriced) > 0 {
		line += ", plus what is unpriced: " + strings.Join(c.Unpriced, ", ")
	}
	return line
}

// nodeCounts is a pool's limits, and how many nodes it has while the Deployments run.
type nodeCounts struct {
	Nodes
	running int
}

func (r *resolver) resolveCost() {
	plan := &r.plan
	if plan.Google == nil {
		plan.Cost = Cost{Basis: "Not estimated on an existing cluster.", Unpriced: []string{"the existing cluster"}}
		return
	}
	pools := plan.nodeCounts()
	plan.RequiredQuota = plan.requiredQuota()
	plan.Cost = Cost{
		Idle:    plan.monthly(pools, func(pool nodeCounts) int { return pool.MinNodes }),
		Running: plan.monthly(pools, func(pool nodeCounts) int { return pool.running }),
		Max:     plan.monthly(pools, func(pool nodeCounts) int { return pool.MaxNodes }),
		Date:    catalog.Date, Basis: costBasis, Unpriced: []string{},
	}
	for _, pool := range pools {
		if pool.hourly() == 0 {
			plan.Cost.Unpriced = append(plan.Cost.Unpriced, fmt.Sprintf("pool %s (%s, %s)", pool.Name, pool.Machine.Name, pool.Capacity))
		}
	}

	switch budget := r.config.MaxMonthlyCost; {
	case budget == nil:
	case len(plan.Cost.Unpriced) > 0:
		r.fail("maxMonthlyCost", "$%d cannot be checked: the catalog has no price for %s; remove the key, or use a machine that has one",
			*budget, oneOf(plan.Cost.Unpriced))
	case plan.Cost.Max > *budget:
		r.fail("maxMonthlyCost", "$%d is less than the $%d that the stack would cost with every pool at maxNodes; raise it, lower maxNodes, or use a cheaper GPU",
			*budget, plan.Cost.Max)
	}
}

func (p *Plan) nodeCounts() []nodeCounts {
	deployments := p.deployments()
	system := p.Google.System
	counts := []nodeCounts{{system, max(system.MinNodes, nodesNeeded(p.podsOn("", deployments), room{0, usable(system.Machine)}))}}
	for _, pool := range p.Pools {
		held := nodesNeeded(p.podsOn(pool.Name, deployments), room{pool.UnitsPerNode, pool.Usable})
		counts = append(counts, nodeCounts{pool.Nodes, max(pool.MinNodes, held)})
	}
	return counts
}

// hourly is a node's price, or 0 when it is unknown. Spot never costs more than on-demand.
func (n Nodes) hourly() float64 {
	if n.Capacity == Spot && n.Machine.SpotHourly > 0 {
		return n.Machine.SpotHourly
	}
	return n.Machine.Hourly
}

func (p *Plan) monthly(pools []nodeCounts, count func(nodeCounts) int) int {
	hourly, disks, nodes := catalog.ClusterHourly+catalog.NATAddressHourly, 0.0, 0.0
	if p.RL != nil {
		hourly += catalog.LoadBalancerHourly
	}
	for _, pool := range pools {
		n := float64(count(pool))
		nodes += n
		hourly += n * pool.hourly()
		disks += n * float64(pool.DiskSizeGB) * catalog.DiskMonthlyPerGB[pool.DiskType]
	}
	hourly += min(nodes*catalog.NATPerNodeHourly, catalog.NATMaxHourly)
	return int(math.Ceil(hourly*catalog.HoursPerMonth + disks))
}
