// Package existing checks the keys of a cluster that is managed elsewhere, and reads its kubeconfig.
package existing

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings/internal/decode"
	"gke-gpu-platform/settings/pools"
	"gke-gpu-platform/settings/workload"
)

var (
	objectNamePattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`)
	labelKeyPattern   = regexp.MustCompile(`^([a-z0-9.-]{1,253}/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$`)
	labelValuePattern = regexp.MustCompile(`^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$`)
	sizePattern       = regexp.MustCompile(`^(?i)([1-9][0-9]{0,5}) *([GT])(i?)B?$`)
)

// Config is the section existingCluster.
type Config struct {
	Kubeconfig   string            `key:"kubeconfig" secret:"kept"`
	Context      string            `key:"context" secret:"kept"`
	NodeSelector map[string]string `key:"nodeSelector"`
	RuntimeClass string            `key:"runtimeClass" as:"name"`
	StorageClass string            `key:"storageClass" as:"name"`
	StorageSize  string            `key:"storageSize"`
	AccessMode   string            `key:"accessMode" as:"name"`
	HasKueue     bool              `key:"hasKueue"`
}

// SetDefaults gives each key its default.
func (c *Config) SetDefaults() {
	c.StorageSize, c.AccessMode = "100Gi", "readwriteonce"
}

// Existing is a cluster that is managed elsewhere.
type Existing struct {
	Name       string
	Identity   string        // changes when the kubeconfig leads to another cluster
	Kubeconfig decode.Secret // holds the chosen context and no other
}

// Resolve checks the section, and returns the cluster with its one pool and its storage.
// The kubeconfig's context gets namespace as its default.
func Resolve(r *decode.Report, given Config, namespace string) (*Existing, workload.Cluster) {
	existing := readKubeconfig(r, given.Kubeconfig, given.Context, namespace)
	for _, label := range slices.Sorted(maps.Keys(given.NodeSelector)) {
		if value := given.NodeSelector[label]; !labelKeyPattern.MatchString(label) || !labelValuePattern.MatchString(value) {
			r.Fail("existingCluster.nodeSelector."+label, "%q: %q is not a label; copy one from kubectl get nodes --show-labels", label, value)
		}
	}
	checkObjectName(r, "existingCluster.runtimeClass", given.RuntimeClass)
	checkObjectName(r, "existingCluster.storageClass", given.StorageClass)
	pool := pools.OfExistingCluster(pools.Placement{
		NodeSelector: given.NodeSelector, ToleratedTaints: []string{contract.GPUResource},
		RuntimeClass: given.RuntimeClass,
	})
	return existing, workload.Cluster{Pools: pool, Storage: resolveStorage(r, given)}
}

func resolveStorage(r *decode.Report, given Config) workload.Storage {
	modes := map[string]string{
		"readwriteonce": "ReadWriteOnce", "rwo": "ReadWriteOnce",
		"readwritemany": workload.ReadWriteMany, "rwx": workload.ReadWriteMany,
	}
	storage := workload.Storage{Class: given.StorageClass, AccessMode: modes[given.AccessMode]}
	if storage.AccessMode == "" {
		r.Fail("existingCluster.accessMode", "%q is not ReadWriteOnce or ReadWriteMany", given.AccessMode)
	}
	if size := sizePattern.FindStringSubmatch(given.StorageSize); size != nil {
		storage.Size = size[1] + strings.ToUpper(size[2]) + strings.ToLower(size[3])
	} else {
		r.Fail("existingCluster.storageSize", "%q is not a size; write a whole number with its unit, such as 100Gi or 2Ti", given.StorageSize)
	}
	return storage
}

func checkObjectName(r *decode.Report, key, name string) {
	if name != "" && !objectNamePattern.MatchString(name) {
		r.Fail(key, "%q is not a Kubernetes name; use letters, digits, dots and hyphens", name)
	}
}
