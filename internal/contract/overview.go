package contract

// Where the stack leaves what `make status` and `make verify` need to know, since they have only a kubeconfig.
const (
	// OverviewLabel marks the ConfigMap in the main namespace that holds an Overview, as JSON under OverviewKey.
	OverviewLabel, OverviewKey = "myorg.example.com/overview", "overview.json"
	// ShareAnnotation holds a Share as JSON. It is on a namespace's quota, which members can read and can't change.
	ShareAnnotation = "myorg.example.com/share"
	// MainLabel marks the main namespace.
	MainLabel = "myorg.example.com/main"
	// PoolLabel names the pool of each node that the stack makes.
	PoolLabel = "myorg.example.com/pool"
	// AgentPort is where the RL agent listens.
	AgentPort = 8080
)

// Overview is what a stack should have.
type Overview struct {
	Paused bool           `json:"paused"`
	Pools  []PoolOverview `json:"pools"`
	// OtherHourly is what the cluster, its NAT and its load balancers cost, in US dollars.
	OtherHourly float64 `json:"otherHourly"`
	// Deployments lists those of the main namespace, and SystemDeployments those of OperatorNamespace.
	Deployments       []string        `json:"deployments"`
	SystemDeployments []string        `json:"systemDeployments"`
	Models            []ModelOverview `json:"models"`
	// Agent is the Deployment of the built-in RL agent, if the stack has that.
	Agent string `json:"agent,omitempty"`
}

// PoolOverview describes a node pool. On an existing cluster only the name and the selector are known.
type PoolOverview struct {
	Name         string            `json:"name"`
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	Machine      string            `json:"machine,omitempty"`
	GPUType      string            `json:"gpuType,omitempty"`
	MaxNodes     int               `json:"maxNodes,omitempty"`
	NodeHourly   float64           `json:"nodeHourly,omitempty"` // in US dollars; 0 if it is unknown
}

// ModelOverview describes a served model.
type ModelOverview struct {
	Name       string   `json:"name"` // what a request gives
	Deployment string   `json:"deployment"`
	Pool       string   `json:"pool"`
	Adapters   []string `json:"adapters,omitempty"` // the config's
	Scales     bool     `json:"scales,omitempty"`
}

// Share is a namespace's place among the others.
type Share struct {
	// Guarantee is by pool. It is nil unless Kueue admits the runs, since only then is anything borrowed.
	Guarantee map[string]int `json:"guarantee"`
	Retired   bool           `json:"retired,omitempty"`
}
