package workloads

import (
	"slices"

	appsv1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/apps/v1"
	metav1 "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes/meta/v1"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/settings"
)

// standbys gives a model a Deployment in each fallback pool, with no replicas until the operator sets some. Their pods have
// the model's own label, so the gateway, the Service and the network policies take them for the model's.
func (b *builder) standbys(app string, llm *settings.LLM) error {
	after := llm.Pool
	for _, standby := range llm.Standbys {
		name := app + "--" + standby.Pool // No model's name has two hyphens in a row.
		p, err := b.modelPod(name, standby)
		if err != nil {
			return err
		}
		p.container.Name, p.container.Ports = pulumi.String(app), containerPort("http", llmPort)
		selector := pulumi.StringMap{contract.AppLabel: pulumi.String(app), contract.StandbyLabel: pulumi.String(standby.Pool)}
		labels := b.withUsersLabels(appLabels(app))
		labels[contract.StandbyLabel], labels[contract.ModelLabel] = pulumi.String(standby.Pool), pulumi.String("true")
		from := b.plan.Pools[slices.IndexFunc(b.plan.Pools, func(pool settings.Pool) bool { return pool.Name == after })]
		annotations := skipReadyWait()
		annotations[contract.StandbyAnnotation] = pulumi.String(toJSON(contract.Standby{Pool: standby.Pool, After: after, Seconds: from.Fallback.Seconds}))
		meta := b.deploymentMeta(b.main.name, name, annotations)
		meta.Labels = b.withUsersLabels(appLabels(app))
		if _, err := appsv1.NewDeployment(b.ctx, name, &appsv1.DeploymentArgs{
			Metadata: meta,
			// The quota leaves this class out. The model's own pod, which goes on waiting, already holds the quota for the replica.
			Spec: b.deploymentSpec(p, gpuPodClass, 0, selector, labels, rollingUpdate(0, 1)),
		}, b.options, pulumi.DependsOn(slices.Concat(b.main.ready, b.gatewayReady)), pulumi.IgnoreChanges([]string{"spec.replicas"})); err != nil {
			return err
		}
		if err := b.disruptionBudget(name, metav1.LabelSelectorArgs{MatchLabels: selector}); err != nil {
			return err
		}
		after = standby.Pool
	}
	return nil
}

// ownPods selects a model's pods without its standbys'. In one budget, the pod that waits would keep the one that stands in from being drained.
func ownPods(app string) metav1.LabelSelectorArgs {
	return metav1.LabelSelectorArgs{MatchLabels: appLabels(app), MatchExpressions: metav1.LabelSelectorRequirementArray{
		metav1.LabelSelectorRequirementArgs{Key: pulumi.String(contract.StandbyLabel), Operator: pulumi.String("DoesNotExist")},
	}}
}
