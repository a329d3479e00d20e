// Package monitoring watches a stack on GKE: scraping, rules, a dashboard, alerts and a budget.
// Its YAML and JSON files offer the same to an existing cluster's own Prometheus and Grafana.
package monitoring

//go:generate go run ../hack/gengrafana

import (
	"fmt"
	"path"

	gcpmonitoring "github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/monitoring"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/layer"
	"gke-gpu-platform/monitoring/panels"
	"gke-gpu-platform/settings"
	"gke-gpu-platform/workloads"
)

// Monitoring is the layer.
type Monitoring struct {
	layer.Component

	DashboardURL pulumi.StringInput // empty when monitoring is off
}

// Inputs is what the layer needs from those below it.
type Inputs struct {
	Provider                   pulumi.ProviderResource // for Kubernetes
	Workloads                  *workloads.Workloads
	ClusterName, ProjectNumber pulumi.StringOutput
	Needs                      []pulumi.Resource // what enables Google's APIs
}

// builder holds what every resource of the layer shares.
type builder struct {
	Inputs
	ctx                    *pulumi.Context
	plan                   *settings.Plan
	google                 *settings.Google
	project                pulumi.String
	onGoogle, onKubernetes pulumi.ResourceOption

	channels map[string]pulumi.StringOutput // by email address
}

// New builds the layer.
func New(ctx *pulumi.Context, plan *settings.Plan, inputs Inputs) (*Monitoring, error) {
	m := &Monitoring{DashboardURL: pulumi.String("")}
	return m, m.Register(ctx, "gpuplatform:monitoring:Monitoring", "monitoring", func(parent pulumi.ResourceOption) (err error) {
		b := &builder{
			Inputs: inputs, ctx: ctx, plan: plan, google: plan.Google, project: pulumi.String(plan.Google.Project), channels: map[string]pulumi.StringOutput{},
			onGoogle: pulumi.Composite(parent, pulumi.DependsOn(inputs.Needs)),
			// Managed Prometheus checks its objects with a webhook, whose pod has had time to start once the stack's own have.
			onKubernetes: pulumi.Composite(parent, pulumi.Provider(inputs.Provider), pulumi.DependsOn(inputs.Workloads.Resources())),
		}
		if err := b.budget(); err != nil || b.google.Monitoring == nil {
			return err
		}
		if err := b.scrape(); err != nil {
			return err
		}
		if err := b.alerts(); err != nil {
			return err
		}
		m.DashboardURL, err = b.dashboard()
		return err
	})
}

// ofCluster is PromQL's matchers for this stack's cluster, among all that report to the project.
func (b *builder) ofCluster() pulumi.StringOutput {
	return b.ClusterName.ApplyT(func(name string) string {
		return fmt.Sprintf("project_id=%q,location=%q,cluster=%q", b.google.Project, b.google.Location, name)
	}).(pulumi.StringOutput)
}

func (b *builder) dashboard() (url pulumi.StringInput, err error) {
	document := b.ofCluster().ApplyT(func(matchers string) (string, error) {
		return panels.CloudMonitoring("GPU platform "+b.google.Prefix, matchers)
	}).(pulumi.StringOutput)
	dashboard, err := gcpmonitoring.NewDashboard(b.ctx, "dashboard", &gcpmonitoring.DashboardArgs{Project: b.project, DashboardJson: document}, b.onGoogle)
	if err != nil {
		return nil, err
	}
	return dashboard.ID().ApplyT(func(id pulumi.ID) string {
		return "https://console.cloud.google.com/monitoring/dashboards/builder/" + path.Base(string(id)) + "?project=" + b.google.Project
	}).(pulumi.StringOutput), nil
}

// channelsFor gives each address one notification channel, which the alerts and the budget share.
func (b *builder) channelsFor(emails []string) (names pulumi.StringArray, err error) {
	for _, email := range emails {
		if _, made := b.channels[email]; !made {
			channel, err := gcpmonitoring.NewNotificationChannel(b.ctx, email, &gcpmonitoring.NotificationChannelArgs{
				Project: b.project, Type: pulumi.String("email"), DisplayName: pulumi.String(b.google.Prefix + ": " + email),
				Labels: pulumi.StringMap{"email_address": pulumi.String(email)}, UserLabels: pulumi.ToStringMap(b.plan.GoogleLabels()),
			}, b.onGoogle)
			if err != nil {
				return nil, err
			}
			b.channels[email] = channel.Name
		}
		names = append(names, b.channels[email])
	}
	return names, nil
}
