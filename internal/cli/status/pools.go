package status

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"gke-gpu-platform/internal/cli/cluster"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube"
)

type pool struct {
	Name           string   `json:"name"`
	Machine        string   `json:"machine"`
	GPUType        string   `json:"gpuType"`
	Nodes          int      `json:"nodes"`
	MaxNodes       int      `json:"maxNodes"`
	GPUs           int      `json:"gpus"`
	GPUsInUse      int      `json:"gpusInUse"`
	DollarsPerHour *float64 `json:"dollarsPerHour"`
}

// idle is GPUs that are paid for and do no work, or that work although the stack is paused.
type idle struct {
	Node           string   `json:"node"`
	Pod            string   `json:"pod,omitempty"`
	GPUs           int      `json:"gpus"`
	DollarsPerHour *float64 `json:"dollarsPerHour"`
	Why            string   `json:"why"`
}

// holder is a pod that has GPUs of a node.
type holder struct {
	*corev1.Pod
	gpus int
	pool string
	// price is its share of the node's, or nil.
	price *float64
}

func (s *snapshot) holders() (holders []holder) {
	nodes := map[string]*corev1.Node{}
	for i := range s.nodes {
		nodes[s.nodes[i].Name] = &s.nodes[i]
	}
	for i := range s.pods {
		pod := &s.pods[i]
		if h := (holder{Pod: pod, gpus: kube.GPUsOf(pod), pool: pod.Spec.NodeSelector[contract.PoolLabel]}); h.gpus > 0 && pod.Spec.NodeName != "" {
			if node := nodes[pod.Spec.NodeName]; node != nil {
				h.pool, h.price = s.poolOf(node).Name, s.priceOf(node, h.gpus)
			}
			holders = append(holders, h)
		}
	}
	return holders
}

func gpusOf(node *corev1.Node) int {
	return int(node.Status.Allocatable.Name(contract.GPUResource, "").Value())
}

// poolOf gives a node that matches no pool, such as one of a pool that is being replaced, a pool of its own with no price.
func (s *snapshot) poolOf(node *corev1.Node) contract.PoolOverview {
	machine := node.Labels[corev1.LabelInstanceTypeStable]
	if s.stack != nil {
		for _, p := range s.stack.Pools {
			// On an existing cluster the machine is unknown, and the selector may be empty.
			if labels.SelectorFromSet(p.NodeSelector).Matches(labels.Set(node.Labels)) && (p.Machine == "" && gpusOf(node) > 0 || p.Machine != "" && p.Machine == machine) {
				return p
			}
		}
	}
	return contract.PoolOverview{Name: cmp.Or(node.Labels[contract.PoolLabel], "(other)"), Machine: machine}
}

func (s *snapshot) priceOf(node *corev1.Node, gpus int) *float64 {
	if price := s.poolOf(node).NodeHourly; price > 0 && gpusOf(node) > 0 {
		return dollars(price * float64(gpus) / float64(gpusOf(node)))
	}
	return nil
}

func gpusByNode(holders []holder) map[string]int {
	used := map[string]int{}
	for _, h := range holders {
		used[h.Spec.NodeName] += h.gpus
	}
	return used
}

func (s *snapshot) pools(holders []holder) []pool {
	type key struct{ name, machine, gpuType string }
	rows, used := map[key]pool{}, gpusByNode(holders)
	add := func(p contract.PoolOverview, nodes, gpus, inUse int) {
		row := rows[key{p.Name, p.Machine, p.GPUType}]
		row = pool{p.Name, p.Machine, p.GPUType, row.Nodes + nodes, p.MaxNodes, row.GPUs + gpus, row.GPUsInUse + inUse, nil}
		if p.NodeHourly > 0 {
			row.DollarsPerHour = dollars(p.NodeHourly * float64(row.Nodes))
		}
		rows[key{p.Name, p.Machine, p.GPUType}] = row
	}
	for _, p := range s.stack.Pools {
		add(p, 0, 0, 0)
	}
	for i := range s.nodes {
		add(s.poolOf(&s.nodes[i]), 1, gpusOf(&s.nodes[i]), used[s.nodes[i].Name])
	}
	return slices.SortedFunc(maps.Values(rows), func(a, b pool) int {
		return cmp.Or(b.GPUs-a.GPUs, b.Nodes-a.Nodes, cmp.Compare(a.Name, b.Name), cmp.Compare(a.Machine, b.Machine))
	})
}

func (s *snapshot) unused(holders []holder) (found []idle) {
	used := gpusByNode(holders)
	for i := range s.nodes {
		node := &s.nodes[i]
		if free := gpusOf(node) - used[node.Name]; free > 0 {
			found = append(found, idle{Node: node.Name, GPUs: free, DollarsPerHour: s.priceOf(node, free), Why: "no pod has them"})
		}
	}
	slices.SortFunc(found, func(a, b idle) int { return cmp.Or(b.GPUs-a.GPUs, cmp.Compare(a.Node, b.Node)) })
	return found
}

func (s *snapshot) heldInVain(holders []holder) []idle {
	found := []idle{}
	for _, h := range holders {
		why := cluster.Trouble(h.Pod)
		if s.stack != nil && s.stack.Paused && h.DeletionTimestamp == nil {
			why = "held while the stack is paused"
		}
		if why != "" {
			found = append(found, idle{h.Spec.NodeName, h.Namespace + "/" + h.Name, h.gpus, h.price, why})
		}
	}
	slices.SortFunc(found, func(a, b idle) int { return cmp.Or(b.GPUs-a.GPUs, cmp.Compare(a.Pod, b.Pod)) })
	return found
}
