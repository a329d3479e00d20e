package settings

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	objectNamePattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`)
	labelKeyPattern   = regexp.MustCompile(`^([a-z0-9.-]{1,253}/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$`)
	labelValuePattern = regexp.MustCompile(`^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$`)
	sizePattern       = regexp.MustCompile(`^(?i)([1-9][0-9]{0,5}) *([GT])(i?)B?$`)
)

// ExistingClusterConfig is the section existingCluster.
type ExistingClusterConfig struct {
	Kubeconfig   string            `key:"kubeconfig" secret:"kept"`
	Context      string            `key:"context" secret:"kept"`
	NodeSelector map[string]string `key:"nodeSelector"`
	RuntimeClass string            `key:"runtimeClass" as:"name"`
	StorageClass string            `key:"storageClass" as:"name"`
	StorageSize  string            `key:"storageSize"`
	AccessMode   string            `key:"accessMode" as:"name"`
	HasKueue     bool              `key:"hasKueue"`
}

func (c *ExistingClusterConfig) setDefaults() {
	c.StorageSize, c.AccessMode = "100Gi", "readwriteonce"
}

type onExistingCluster struct {
	*resolver
	googleKeys []string
}

func (r onExistingCluster) resolveCluster() {
	r.config.Pools, r.config.DefaultPool, r.config.MaxNodes = nil, MainPool, new(1)
	given := r.config.ExistingCluster
	for _, key := range r.googleKeys {
		if key == "monitoring" {
			r.Warn(key, "has no effect on an existing cluster; give the files in monitoring/ to its own Prometheus and Grafana")
		} else if !strings.HasPrefix(key, "pools.") {
			r.Warn(key, "has no effect on an existing cluster")
		}
	}
	r.plan.Existing = r.readKubeconfig(given.Kubeconfig, given.Context)

	for _, label := range slices.Sorted(maps.Keys(given.NodeSelector)) {
		if value := given.NodeSelector[label]; !labelKeyPattern.MatchString(label) || !labelValuePattern.MatchString(value) {
			r.Fail("existingCluster.nodeSelector."+label, "%q: %q is not a label; copy one from kubectl get nodes --show-labels", label, value)
		}
	}
	r.checkObjectName("existingCluster.runtimeClass", given.RuntimeClass)
	r.checkObjectName("existingCluster.storageClass", given.StorageClass)
	r.plan.Pools = []Pool{{
		Nodes:     Nodes{Name: MainPool},
		Placement: Placement{NodeSelector: given.NodeSelector, ToleratedTaints: []string{GPUResource}, RuntimeClass: given.RuntimeClass},
	}}

	modes := map[string]string{"readwriteonce": "ReadWriteOnce", "rwo": "ReadWriteOnce", "readwritemany": ReadWriteMany, "rwx": ReadWriteMany}
	r.plan.Storage = Storage{Class: given.StorageClass, AccessMode: modes[given.AccessMode]}
	if r.plan.Storage.AccessMode == "" {
		r.Fail("existingCluster.accessMode", "%q is not ReadWriteOnce or ReadWriteMany", given.AccessMode)
	}
	if size := sizePattern.FindStringSubmatch(given.StorageSize); size != nil {
		r.plan.Storage.Size = size[1] + strings.ToUpper(size[2]) + strings.ToLower(size[3])
	} else {
		r.Fail("existingCluster.storageSize", "%q is not a size; write a whole number with its unit, such as 100Gi or 2Ti", given.StorageSize)
	}
}

func (r *resolver) checkObjectName(key, name string) {
	if name != "" && !objectNamePattern.MatchString(name) {
		r.Fail(key, "%q is not a Kubernetes name; use letters, digits, dots and hyphens", name)
	}
}

// The size of the cluster's nodes is unknown, so there is nothing to check against.
func (onExistingCluster) checkCapacity() {}

func (r onExistingCluster) completeNamespace(namespace *Namespace, keyPrefix string, given NamespaceConfig) {
	if given.GPUQuota == nil {
		r.Fail(keyPrefix+"gpuQuota", "is not set, and an existing cluster's GPUs cannot be counted; give the number that the namespace may use")
		return
	}
	namespace.GPUQuota, namespace.MaxGPUsPerPod = *given.GPUQuota, *given.GPUQuota
}

// The cluster has user names of its own, in which letter case may matter.
func (onExistingCluster) memberAddress(_, given string) (string, bool) {
	return given, given != "" && !strings.ContainsAny(given, "<>")
}

func (r onExistingCluster) estimateCost() {
	r.plan.Cost = Cost{Basis: "Not estimated on an existing cluster.", Unpriced: []string{"the existing cluster"}}
}
