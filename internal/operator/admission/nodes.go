package admission

import "gke-gpu-platform/internal/contract"

// nodes is the free room in a pool that has grown to its maximum: nodes[n] is how many nodes have n units free. A unit
// is a GPU, or a share of one. A total would not do, since two pods of 5 don't fit on a node of 8. When the pool's size
// is unknown, nodes is nil and has room for anything.
type nodes []int

func emptyNodes(pool contract.Pool) nodes {
	if pool.UnitsPerNode == 0 {
		return nil
	}
	n := make(nodes, pool.UnitsPerNode+1)
	n[pool.UnitsPerNode] = pool.MaxNodes
	return n
}

func (n nodes) fit(units, pods int) bool {
	for free := units; free < len(n); free++ {
		pods -= n[free] * (free / units)
	}
	return n == nil || pods <= 0
}

// place puts each pod on the fullest node that has room for it.
func (n nodes) place(units, pods int) {
	for range pods {
		for free := units; free < len(n); free++ {
			if n[free] > 0 {
				n[free]--
				n[free-units]++
				break
			}
		}
	}
}
