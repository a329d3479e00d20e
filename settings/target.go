package settings

// TargetKind says whether the stack builds its cluster, or uses one that is managed elsewhere.
type TargetKind string

// The kinds of target.
const (
	GKE             TargetKind = "gke"
	ExistingCluster TargetKind = "existing"
)

// Target is what the Kubernetes layers need to know of the cluster, whichever kind it is.
type Target struct {
	Kind             TargetKind
	MetricsNamespace string // its pods may reach every pod of the stack, in order to collect metrics
	// The annotations that keep a load balancer inside the network, and the addresses that may then call it.
	// Both are empty where the cluster has no known way to do that.
	InternalLoadBalancer map[string]string
	NodeRanges           []string
}

// Target is worked out and not stored, so that it is also right for a Plan that a program has put together itself.
func (p *Plan) Target() Target {
	if p.Google == nil {
		return Target{Kind: ExistingCluster, MetricsNamespace: "monitoring"}
	}
	internal := map[string]string{"networking.gke.io/load-balancer-type": "Internal"}
	return Target{Kind: GKE, MetricsNamespace: "gmp-system", InternalLoadBalancer: internal, NodeRanges: []string{p.Google.Network.Ranges().Nodes}}
}
