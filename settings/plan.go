package settings

import (
	"github.com/google/go-containerregistry/pkg/authn"

	"gke-gpu-platform/catalog"
	"gke-gpu-platform/internal/contract"
)

// Plan is the checked and resolved config. The layers build what it says and decide nothing.
type Plan struct {
	Google   *Google   // nil on an existing cluster
	Existing *Existing // nil on Google Cloud

	Pools       []Pool      // the GPU pools, MainPool first unless it is left out
	DefaultPool string      // for runs that name none
	Namespaces  []Namespace // the main one first
	CPU         Placement   // where pods without a GPU go
	Storage     Storage

	// Each of these is nil when it is off. The method Workloads lists all of them but Gateway, Tuning and Kueue.
	Models  []*LLM // llm, if it is on, and then the entries of models
	Gateway *Gateway
	GPUPod  *Workload
	RL      *RL
	Others  []ListedWorkload
	Tuning  *Tuning
	Kueue   *Kueue

	HFToken            Secret
	RegistryAuth       Secret
	RegistryLogins     map[string]authn.Authenticator // the logins in RegistryAuth, by registry host
	Labels             map[string]string              // the user's, which are valid on Google Cloud and in Kubernetes
	Paused             bool
	DeletionProtection bool

	Cost          Cost
	OtherHourly   float64 // what the cluster, its NAT and its load balancers cost, in US dollars
	RequiredQuota map[string]int
	Warnings      []string
}

// Secret is text that must never appear unencrypted in a log or in the state.
type Secret string

func (Secret) String() string { return "[secret]" }

// Google is where, and under which names, the stack builds on Google Cloud.
type Google struct {
	Project, Region    string
	Location           string // a zone, or the region
	Stack              string // the stack's name, cut to fit into resource names and labels
	Prefix             string // unique to this stack within the Google project
	AuthorizedNetworks []string
	NetworksAreSecret  bool
	System             Nodes

	Network       Network
	ClusterName   string // empty for a generated one
	Maintenance   *Maintenance
	SecurityGroup string
	Monitoring    *Monitoring // nil when it is off
	Budget        *Budget
	// SignIn has those of the Google provider's keys for signing in that are set, by their names without "gcp:".
	SignIn map[string]Secret

	releaseChannel string
}

// Existing is a cluster that is managed elsewhere.
type Existing struct {
	Name       string
	Identity   string // changes when the kubeconfig leads to another cluster
	Kubeconfig Secret // holds the chosen context and no other
}

// Capacity is how a pool's nodes are bought.
type Capacity string

// The kinds of capacity.
const (
	OnDemand Capacity = "on-demand"
	Spot     Capacity = "spot"
	Reserved Capacity = "reservation"
)

// Nodes describes the machines of a pool. Counts are totals over all zones.
type Nodes struct {
	Name                string
	Machine             catalog.Machine // has only Name and GPUs set if the catalog lacks the machine
	Capacity            Capacity
	Reservation         string
	Zones               []string // empty to use the cluster's zones
	MinNodes, MaxNodes  int
	InitialNodesPerZone int
	DiskType            string // empty for GKE's choice
	DiskSizeGB          int
	Labels              map[string]string
}

// Pool is a GPU pool. A unit is one nvidia.com/gpu as a node advertises it: a GPU, a MIG slice,
// or one client's share of either. Zero stands for unknown, as on an existing cluster.
type Pool struct {
	Nodes
	GPU            catalog.GPU // has only Name set if the catalog lacks the GPU
	TimeSharing    int
	MIGPartition   string
	UnitsPerNode   int
	MaxUnitsPerPod int
	UnitMemoryGiB  float64
	Usable         Resources // the CPU and memory that pods can request on one node
	ReservedUnits  int       // what the stack's Deployments need
	Placement      Placement
	Fallback       contract.Fallback // zero without a fallbackPool
}

// Placement is what a pod needs in order to land on a pool and use it.
type Placement struct {
	NodeSelector    map[string]string
	ToleratedTaints []string // keys of NoSchedule taints
	RuntimeClass    string
	Env             map[string]string
}

// Namespace is the main namespace or a team's.
type Namespace struct {
	Name           string
	Key            string // names its resources in the state: "main", or "team-NAME"
	GPUQuota       int
	MaxGPUsPerPod  int
	Guarantee      map[string]int // by pool; it has no zeros
	ReservedGPUs   int            // what the stack's Deployments need
	Bucket         string         // the name of an existing bucket, or empty if the stack makes one
	ServiceAccount string
	Members        []Member
	Retired        bool // its quota is 0, it has no guarantee, and it is not protected
	// A team's own secrets. The main namespace has the plan's.
	HFToken, RegistryAuth Secret
}

// Member is a person, a group or a Google service account.
type Member struct{ Kind, Address string }

// Storage describes the claim that each namespace gets.
type Storage struct {
	Class          string // empty for the cluster's default
	Size           string
	AccessMode     string
	PodAnnotations map[string]string // for pods that mount it
	Sidecar        Resources         // what GKE adds to those pods
	FileCacheMiB   int               // how much of a bucket each pod may keep on its node's disk; 0 without a bucket
}

// Workload is a set of identical one-container pods.
type Workload struct {
	Image            string
	Command, Args    []string
	Env              map[string]Secret
	HoldsSecret      bool // the image, command, arguments or allowed ranges may be secret
	Replicas, GPUs   int
	MaxReplicas      int    // 0 unless the operator scales it, from Replicas up to this
	Pool             string // empty without a GPU
	Placement        Placement
	Requests, Limits Resources
	MountsModels     bool
	HasLoadBalancer  bool // on GKE, where it counts in the cost
	RunsOnce         bool // a bare pod that is meant to end, and not a Deployment
	ReplaceAtOnce    bool // the old pod goes before the new one is made
}

// Tuning is the operator. With neither an image nor a repository, the stack makes a repository.
type Tuning struct {
	Sample          bool
	SampleSpec      map[string]any // the sample run's whole spec; nil without Sample
	TrainerImage    string
	OperatorImage   string
	ImageRepository string
	HoldsSecret     bool // the images, the repository or the sample's spec may be secret
}

// Names that the plan and the layers share.
const (
	GPUResource     = contract.GPUResource
	PoolLabel       = contract.PoolLabel
	ModelsMountPath = contract.ModelsMountPath
	ReadWriteMany   = "ReadWriteMany"
)

// The default address ranges of a VPC that the stack makes.
const (
	NodeCIDR         = "10.16.0.0/20"
	ServiceCIDR      = "10.17.0.0/20"
	PodCIDR          = "10.32.0.0/12"
	ControlPlaneCIDR = "172.16.0.0/28"
)
