package workloads

import (
	"encoding/json"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/settings"
)

// platform is all that the operator knows about the stack. operator/testdata/platform.json is the copy that both sides test.
type platform struct {
	Paused         bool                         `json:"paused"`
	TrainerImage   string                       `json:"trainerImage"`
	PodAnnotations map[string]string            `json:"podAnnotations,omitempty"`
	Sidecar        settings.Resources           `json:"sidecar"`
	Pools          map[string]platformPool      `json:"pools"`
	Namespaces     map[string]platformNamespace `json:"namespaces"`
}

type platformPool struct {
	GPUType        string            `json:"gpuType"`
	NodeSelector   map[string]string `json:"nodeSelector,omitempty"`
	Tolerations    []toleration      `json:"tolerations"`
	RuntimeClass   string            `json:"runtimeClass"`
	Env            map[string]string `json:"env,omitempty"`
	UnitsPerNode   int               `json:"unitsPerNode"`
	MaxUnitsPerPod int               `json:"maxUnitsPerPod"`
	UnitMemoryGiB  float64           `json:"unitMemoryGiB"`
	MaxNodes       int               `json:"maxNodes"`
	ReservedGPUs   int               `json:"reservedGpus"`
	settings.Resources
}

type platformNamespace struct {
	ServiceAccount  string `json:"serviceAccount"`
	HFTokenSecret   string `json:"hfTokenSecret,omitempty"`
	ImagePullSecret string `json:"imagePullSecret,omitempty"`
	ReservedGPUs    int    `json:"reservedGpus"`
}

// platformDocument resolves once the Secrets have their generated names.
func (b *builder) platformDocument() pulumi.StringOutput {
	orEmpty := func(name pulumi.StringInput) pulumi.StringInput {
		if name == nil {
			return pulumi.String("")
		}
		return name
	}
	return pulumi.All(orEmpty(b.hfToken), orEmpty(b.pullSecret)).ApplyT(func(secrets []any) (string, error) {
		document, err := json.Marshal(describePlatform(b.plan, secrets[0].(string), secrets[1].(string)))
		return string(document), err
	}).(pulumi.StringOutput)
}

func describePlatform(plan *settings.Plan, hfTokenSecret, imagePullSecret string) platform {
	document := platform{
		Paused: plan.Paused, TrainerImage: plan.Tuning.TrainerImage,
		PodAnnotations: plan.Storage.PodAnnotations, Sidecar: plan.Storage.Sidecar,
		Pools: map[string]platformPool{}, Namespaces: map[string]platformNamespace{},
	}
	for _, pool := range plan.Pools {
		document.Pools[pool.Name] = platformPool{
			GPUType: pool.GPU.Name, NodeSelector: pool.Placement.NodeSelector, Tolerations: tolerationsOf(pool.Placement),
			RuntimeClass: pool.Placement.RuntimeClass, Env: pool.Placement.Env,
			UnitsPerNode: pool.UnitsPerNode, MaxUnitsPerPod: pool.MaxUnitsPerPod, UnitMemoryGiB: pool.UnitMemoryGiB,
			MaxNodes: pool.MaxNodes, ReservedGPUs: pool.ReservedUnits, Resources: pool.Usable,
		}
	}
	for i, namespace := range plan.Namespaces {
		entry := platformNamespace{ServiceAccount: namespace.ServiceAccount, ReservedGPUs: namespace.ReservedGPUs}
		if i == 0 {
			entry.HFTokenSecret, entry.ImagePullSecret = hfTokenSecret, imagePullSecret
		}
		document.Namespaces[namespace.Name] = entry
	}
	return document
}

const detailsVariable = "PLATFORM_DETAILS"

// details is what the operator has been told since its --platform argument was fixed. It travels in
// a variable, which an older tuning.operatorImage ignores, where it would refuse a new field of the argument.
// operator/testdata/platform-details.json is the copy that both sides test.
type details struct {
	MainNamespace   string           `json:"mainNamespace"`
	OwnTrainerImage bool             `json:"ownTrainerImage"`
	ReplicaGPUs     map[string][]int `json:"replicaGpus"`
}

func platformDetails(plan *settings.Plan) string {
	document := details{
		MainNamespace:   plan.Namespaces[0].Name,
		OwnTrainerImage: plan.Tuning.TrainerImage != settings.DefaultTrainerImage,
		ReplicaGPUs:     map[string][]int{},
	}
	reserve := func(workload settings.Workload) {
		if workload.GPUs > 0 && workload.Replicas > 0 {
			document.ReplicaGPUs[workload.Pool] = append(document.ReplicaGPUs[workload.Pool], slices.Repeat([]int{workload.GPUs}, workload.Replicas)...)
		}
	}
	if plan.LLM != nil {
		reserve(plan.LLM.Workload)
	}
	if plan.RL != nil {
		reserve(plan.RL.Workload)
	}
	text, _ := json.Marshal(document) // Strings and whole numbers always encode.
	return string(text)
}
