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

func (r *resolver) resolveExistingCluster(googleKeys []string) {
	given := r.config.ExistingCluster
	for _, key := range googleKeys {
		if !strings.HasPrefix(key, "pools.") {
			r.warn(key, "has no effect on an existing cluster")
		}
	}
	r.plan.Existing = r.readKubeconfig(given.Kubeconfig, given.Context)

	for _, label := range slices.Sorted(maps.Keys(given.NodeSelector)) {
		if value := given.NodeSelector[label]; !labelKeyPattern.MatchString(label) || !labelValuePattern.MatchString(value) {
			r.fail("existingCluster.nodeSelector."+label, "%q: %q is not a label; copy one from kubectl get nodes --show-labels", label, value)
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
		r.fail("existingCluster.accessMode", "%q is not ReadWriteOnce or ReadWriteMany", given.AccessMode)
	}
	if size := sizePattern.FindStringSubmatch(given.StorageSize); size != nil {
		r.plan.Storage.Size = size[1] + strings.ToUpper(size[2]) + strings.ToLower(size[3])
	} else {
		r.fail("existingCluster.storageSize", "%q is not a size; write a whole number with its unit, such as 100Gi or 2Ti", given.StorageSize)
	}
}

func (r *resolver) checkObjectName(key, name string) {
	if name != "" && !objectNamePattern.MatchString(name) {
		r.fail(key, "%q is not a Kubernetes name; use letters, digits, dots and hyphens", name)
	}
}
