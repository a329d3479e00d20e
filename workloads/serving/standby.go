package serving

import (
	"slices"

	appsv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/apps/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
	"gke-gpu-platform/workloads/internal/objects"
)

// standbys gives a model a Deployment in each fallback pool, with no replicas until the operator sets some. Their pods have
// the model's own label, so the gateway, the Service and the network policies take them for the model's.
func standbys(s objects.Scope, main *objects.Tenant, ready []pulumi.Resource, app string, llm *settings.LLM) error {
	after := llm.Pool
	for _, standby := range llm.Standbys {
		name := app + "--" + standby.Pool // No model's name has two hyphens in a row.
		p, err := modelPod(s, main, name, standby)
		if err != nil {
			return err
		}
		p.Container.Name, p.Container.Ports = pulumi.String(app), objects.ContainerPort("http", llmPort)
		selector := pulumi.StringMap{contract.AppLabel: pulumi.String(app), contract.StandbyLabel: pulumi.String(standby.Pool)}
		labels := s.WithUsersLabels(objects.AppLabels(app))
		labels[contract.StandbyLabel], labels[contract.ModelLabel] = pulumi.String(standby.Pool), pulumi.String("true")
		from := s.Plan.Pools[slices.IndexFunc(s.Plan.Pools, func(pool settings.Pool) bool { return pool.Name == after })]
		annotations := objects.SkipReadyWait()
		annotations[contract.StandbyAnnotation] = pulumi.String(objects.ToJSON(contract.Standby{Pool: standby.Pool, After: after, Seconds: from.Fallback.Seconds}))
		meta := s.DeploymentMeta(main.Ref, name, annotations)
		meta.Labels = s.WithUsersLabels(objects.AppLabels(app))
		if _, err := appsv1.NewDeployment(s.Ctx, name, &appsv1.DeploymentArgs{
			Metadata: meta,
			// The quota leaves this class out. The model's own pod, which goes on waiting, already holds the quota for the replica.
			Spec: p.DeploymentSpec(objects.GPUPodClass, 0, selector, labels, objects.RollingUpdate(0, 1)),
		}, s.Options, pulumi.DependsOn(slices.Concat(main.Ready, ready)), pulumi.IgnoreChanges([]string{"spec.replicas"})); err != nil {
			return err
		}
		if err := disruptionBudget(s, main, name, metav1.LabelSelectorArgs{MatchLabels: selector}); err != nil {
			return err
		}
		after = standby.Pool
	}
	return nil
}

// ownPods selects a model's pods without its standbys'. In one budget, the pod that waits would keep the one that stands in from being drained.
func ownPods(app string) metav1.LabelSelectorArgs {
	return metav1.LabelSelectorArgs{MatchLabels: objects.AppLabels(app), MatchExpressions: metav1.LabelSelectorRequirementArray{
		metav1.LabelSelectorRequirementArgs{Key: pulumi.String(contract.StandbyLabel), Operator: pulumi.String("DoesNotExist")},
	}}
}
