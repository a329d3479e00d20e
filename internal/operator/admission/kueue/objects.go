// Package kueue keeps Kueue's queues as the stack describes them. The operator does this, and not Pulumi, because
// their sizes change whenever a model wakes or sleeps. It needs none of Kueue's kinds in order to start.
package kueue

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "gke-gpu-platform/api/v1"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/operator/admission"
	"gke-gpu-platform/internal/operator/job"
)

const (
	cohort = "gpu-platform"
	// The flavor of all that is not a GPU. No pool has a dot in its name.
	otherFlavor = cohort + ".other"
	// Kueue has a limit for each flavor, but gpuQuota is one over all pools. So the stack's Kueue counts each GPU once
	// more as this resource. Another Kueue does not, but an existing cluster has only one pool.
	quotaResource = "myorg.example.com/gpu-quota"
)

var groupVersion = schema.GroupVersion{Group: job.KueueGroup, Version: "v1beta2"}

// The kinds that the operator makes, each after those that it refers to.
var kinds = []string{"WorkloadPriorityClass", "ResourceFlavor", "Cohort", "ClusterQueue", "LocalQueue"}

type fields = map[string]any

func newObject(kind, name string, content fields) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: content}
	object.SetGroupVersionKind(groupVersion.WithKind(kind))
	object.SetName(name)
	object.SetLabels(map[string]string{job.KueueLabel: "true"})
	return object
}

// wantedObjects is a flavor for each pool, a queue for each namespace, and one cohort in which they lend to each other.
func wantedObjects(p *contract.Platform, shares *admission.Shares) []*unstructured.Unstructured {
	objects := []*unstructured.Unstructured{newObject("ResourceFlavor", otherFlavor, fields{})}
	for rank := v1.Low; rank <= v1.High; rank++ {
		for _, class := range []job.PriorityClass{job.PriorityClassOf(rank, false), job.PriorityClassOf(rank, true)} {
			objects = append(objects, newObject("WorkloadPriorityClass", class.Name, fields{"value": class.Value}))
		}
	}
	// A Job that selects no pool gets the first with room, so the default pool comes first.
	pools, first := slices.Sorted(maps.Keys(p.Pools)), cmp.Or(p.DefaultPool, "gpu")
	if i := slices.Index(pools, first); i > 0 {
		pools = slices.Insert(slices.Delete(pools, i, i+1), 0, first)
	}
	gpus := func(quota func(pool string) fields) fields {
		var flavors []fields
		for _, pool := range pools {
			resource := quota(pool)
			resource["name"] = contract.GPUResource
			flavors = append(flavors, fields{"name": cohort + "-" + pool, "resources": []fields{resource}})
		}
		return fields{"coveredResources": []string{contract.GPUResource}, "flavors": flavors}
	}
	for _, pool := range pools {
		spec := fields{}
		if selector := p.Pools[pool].NodeSelector; len(selector) > 0 {
			spec["nodeLabels"] = selector
		}
		objects = append(objects, newObject("ResourceFlavor", cohort+"-"+pool, fields{"spec": spec}))
	}
	unowned := gpus(func(pool string) fields { return fields{"nominalQuota": strconv.Itoa(shares.Unowned[pool])} })
	objects = append(objects, newObject("Cohort", cohort, fields{"spec": fields{"resourceGroups": []fields{unowned}}}))

	for _, namespace := range slices.Sorted(maps.Keys(shares.Namespaces)) {
		share, name := shares.Namespaces[namespace], cohort+"-"+namespace
		own := gpus(func(pool string) fields {
			return fields{"nominalQuota": strconv.Itoa(share.Guaranteed[pool]), "borrowingLimit": strconv.Itoa(share.Most - share.Guaranteed[pool])}
		})
		local := newObject("LocalQueue", p.Kueue.Queue, fields{"spec": fields{"clusterQueue": name}})
		local.SetNamespace(namespace)
		stop := "None"
		if p.IsRetired(namespace) {
			stop = "HoldAndDrain" // The team's plain Jobs would otherwise stay admitted, and keep others from their GPUs.
		}
		objects = append(objects, newObject("ClusterQueue", name, fields{"spec": fields{
			"cohortName":        cohort,
			"namespaceSelector": fields{"matchLabels": fields{"kubernetes.io/metadata.name": namespace}},
			"resourceGroups":    []fields{own, otherResources(share.Most)},
			// With StrictFIFO, a run that waits for one pool would keep its team from the GPUs that it is guaranteed in another.
			"queueingStrategy": "BestEffortFIFO",
			"preemption":       fields{"reclaimWithinCohort": "Any"},
			"stopPolicy":       stop,
		}}), local)
	}
	return objects
}

// otherResources holds the namespace's cap. It also has more CPU, memory and disk than any cluster, since Kueue admits no Job
// that asks for something which its queue does not mention.
func otherResources(mostGPUs int) fields {
	names := []string{quotaResource, "cpu", "memory", "ephemeral-storage"}
	var resources []fields
	for i, amount := range []string{strconv.Itoa(mostGPUs), "1G", "1Pi", "10Pi"} {
		resources = append(resources, fields{"name": names[i], "nominalQuota": amount, "borrowingLimit": "0", "lendingLimit": "0"})
	}
	return fields{"coveredResources": names, "flavors": []fields{{"name": otherFlavor, "resources": resources}}}
}
