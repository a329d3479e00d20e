package monitoring

import (
	"context"
	"fmt"
	"time"

	gcpmonitoring "github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/monitoring"
	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/organizations"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// The rule evaluator's pod has to start, and what it writes takes minutes to show in a new project.
const firstAlertTimeout = 15 * time.Minute

// alerts installs the rules, and mails the alerts among them.
//
// Google refuses an alert policy on a metric that has never been written, and this provider can't turn that check off.
// In a new project, DCGM's and the operator's metrics may not be written for hours. So the rules are evaluated in the cluster,
// which checks nothing, and each policy watches only the metric ALERTS, which the rule Watchdog writes at once.
func (b *builder) alerts() error {
	group, err := rulesFor(b.plan)
	if err != nil {
		return err
	}
	rules, err := b.evaluate(group)
	if err != nil {
		return err
	}
	channels, err := b.channelsFor(b.google.Monitoring.AlertEmails)
	if err != nil || len(channels) == 0 {
		return err
	}
	onceWritten := pulumi.All(b.ofCluster(), rules.ID()).ApplyT(func(values []any) (string, error) {
		matchers := values[0].(string)
		return matchers, b.awaitWatchdog(matchers)
	}).(pulumi.StringOutput)

	for _, rule := range group.Rules {
		if annotations, isMailed := rule["annotations"].(object); isMailed {
			name := fmt.Sprint(rule["alert"])
			query := pulumi.Sprintf(`ALERTS{alertname=%q,alertstate="firing",%s}`, name, onceWritten)
			if err := b.policy(name, query, annotations, channels); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *builder) policy(name string, query pulumi.StringInput, annotations object, channels pulumi.StringArray) error {
	_, err := gcpmonitoring.NewAlertPolicy(b.ctx, name, &gcpmonitoring.AlertPolicyArgs{
		Project: b.project, DisplayName: pulumi.Sprintf("%s (%s)", annotations["summary"], b.google.Prefix),
		Combiner: pulumi.String("OR"), NotificationChannels: channels, UserLabels: pulumi.ToStringMap(b.plan.GoogleLabels()),
		Documentation: gcpmonitoring.AlertPolicyDocumentationArgs{Content: pulumi.Sprintf("%s", annotations["remedy"]), MimeType: pulumi.String("text/markdown")},
		Conditions: gcpmonitoring.AlertPolicyConditionArray{gcpmonitoring.AlertPolicyConditionArgs{
			DisplayName: pulumi.String(name),
			// The duration is 0, since the rule has already waited for its own.
			ConditionPrometheusQueryLanguage: gcpmonitoring.AlertPolicyConditionConditionPrometheusQueryLanguageArgs{
				Query: query, Duration: pulumi.String("0s"), EvaluationInterval: pulumi.String("60s"),
			},
		}},
	}, b.onGoogle)
	return err
}

func (b *builder) awaitWatchdog(matchers string) error {
	if b.ctx.DryRun() {
		return nil
	}
	// This is a plain call and not a Pulumi output, so the token is never stored in the state.
	client, err := organizations.GetClientConfig(b.ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(b.ctx.Context(), firstAlertTimeout)
	defer cancel()
	address := "https://monitoring.googleapis.com/v1/projects/" + b.google.Project + "/location/global/prometheus/api/v1/query"
	// Looking back a day keeps a later update, such as a pause, from waiting on an evaluator that is down just then.
	query := `count_over_time(ALERTS{alertname="Watchdog",` + matchers + `}[1d])`
	err = awaitSeries(ctx, address, client.AccessToken, query, func() error {
		return b.ctx.Log.Info("Waiting for the cluster's first alert to reach Cloud Monitoring, which takes no alert policy before then", nil)
	})
	if err != nil {
		return fmt.Errorf("the alert policies wait for the metric ALERTS: %w\nAll else is deployed. See kubectl get pods -n gmp-system, and run pulumi up again; "+
			"or remove monitoring.alertEmails", err)
	}
	return nil
}
