package simulator

import (
	"context"
	_ "embed"
	"encoding/json"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"gke-gpu-platform/sandbox/controlplane"
)

//go:embed prometheus.yaml
var prometheusKinds string

// InstallPrometheusKinds teaches a cluster the kinds of Managed Prometheus. Nothing here scrapes or evaluates them.
func InstallPrometheusKinds(ctx context.Context, plane *controlplane.Plane) error {
	return installKinds(ctx, plane, prometheusKinds)
}

func installKinds(ctx context.Context, plane *controlplane.Plane, manifests string) error {
	for manifest := range strings.SplitSeq(manifests, "\n---\n") {
		var crd metav1.PartialObjectMetadata
		if err := yaml.Unmarshal([]byte(manifest), &crd); err != nil {
			return err
		}
		err := plane.Client.Discovery().RESTClient().Patch(types.ApplyPatchType).AbsPath("/apis", crd.APIVersion, "customresourcedefinitions", crd.Name).
			Param("fieldManager", "sandbox").Body([]byte(manifest)).Do(ctx).Error()
		if err != nil {
			return err
		}
	}
	return nil
}

// HasWrittenAlerts reports whether a rule evaluator would by now have written the metric ALERTS for certain:
// the cluster has had, for a whole interval, an alert that always fires.
func HasWrittenAlerts(ctx context.Context, plane *controlplane.Plane) bool {
	var list struct {
		Items []struct {
			Metadata metav1.ObjectMeta
			Spec     struct {
				Groups []struct {
					Interval metav1.Duration
					Rules    []struct{ Alert, Expr string }
				}
			}
		}
	}
	body, err := plane.Client.Discovery().RESTClient().Get().AbsPath("/apis/monitoring.googleapis.com/v1/clusterrules").DoRaw(ctx)
	if err != nil || json.Unmarshal(body, &list) != nil {
		return false
	}
	for _, rules := range list.Items {
		for _, group := range rules.Spec.Groups {
			for _, rule := range group.Rules {
				if rule.Alert != "" && rule.Expr == "vector(1)" && time.Since(rules.Metadata.CreationTimestamp.Time) > group.Interval.Duration {
					return true
				}
			}
		}
	}
	return false
}
