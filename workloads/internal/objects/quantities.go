package objects

import (
	"fmt"
	"math"
	"strconv"

	corev1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/core/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/settings"
)

// Resources gives a container its requests and limits.
func Resources(requests, limits settings.Resources, gpus int) corev1.ResourceRequirementsArgs {
	return corev1.ResourceRequirementsArgs{Requests: Quantities(requests, gpus), Limits: Quantities(limits, gpus)}
}

// Quantities lists no GPUs at all for a count of 0, since GKE would let a pod that lists 0 onto the GPU nodes.
func Quantities(amount settings.Resources, gpus int) pulumi.StringMap {
	cpu := fmt.Sprintf("%dm", amount.MilliCPU)
	if amount.MilliCPU%1000 == 0 {
		cpu = CanonicalQuantity(amount.MilliCPU / 1000)
	}
	list := pulumi.StringMap{"cpu": pulumi.String(cpu), "memory": pulumi.String(mebibytes(amount.MemoryMiB))}
	if gpus > 0 {
		list[settings.GPUResource] = pulumi.String(CanonicalQuantity(gpus))
	}
	return list
}

// CanonicalQuantity writes a count as the API server gives it back, or every refresh would show a change.
func CanonicalQuantity(count int) string { return withSuffix(count, 1000, "", "k", "M") }

func mebibytes(count int) string { return withSuffix(count, 1024, "Mi", "Gi", "Ti") }

func withSuffix(count, base int, suffixes ...string) string {
	for count > 0 && count%base == 0 && len(suffixes) > 1 {
		count, suffixes = count/base, suffixes[1:]
	}
	return strconv.Itoa(count) + suffixes[0]
}

// RoundPrice rounds to a hundredth of a cent.
func RoundPrice(dollars float64) float64 { return math.Round(dollars*1e4) / 1e4 }
