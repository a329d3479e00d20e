package monitoring

import (
	"strconv"

	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp"
	"github.com/pulumi/pulumi-gcp/sdk/v7/go/gcp/billing"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/layer"
	"gke-gpu-platform/settings"
)

func (b *builder) budget() error {
	budget := b.google.Budget
	if budget == nil {
		return nil
	}
	provider, err := b.billingProvider()
	if err != nil {
		return err
	}
	channels, err := b.channelsFor(budget.AlertEmails)
	if err != nil {
		return err
	}
	threshold := func(share float64, basis string) billing.BudgetThresholdRuleArgs {
		return billing.BudgetThresholdRuleArgs{ThresholdPercent: pulumi.Float64(share), SpendBasis: pulumi.String(basis)}
	}
	args := &billing.BudgetArgs{
		BillingAccount: pulumi.String(budget.BillingAccount), DisplayName: pulumi.String("GPU platform " + b.google.Prefix),
		// With the currency stated, Google refuses an account that has another one, and does not read the dollars as yen.
		Amount: billing.BudgetAmountArgs{SpecifiedAmount: billing.BudgetAmountSpecifiedAmountArgs{
			CurrencyCode: pulumi.String("USD"), Units: pulumi.String(strconv.Itoa(budget.Monthly)),
		}},
		BudgetFilter: billing.BudgetBudgetFilterArgs{
			Projects: pulumi.StringArray{pulumi.Sprintf("projects/%s", b.ProjectNumber)},
			Labels:   pulumi.StringMap{settings.StackIDLabel: pulumi.String(b.google.Prefix)},
		},
		ThresholdRules: billing.BudgetThresholdRuleArray{
			threshold(0.5, "CURRENT_SPEND"), threshold(0.9, "CURRENT_SPEND"), threshold(1, "CURRENT_SPEND"), threshold(1, "FORECASTED_SPEND"),
		},
	}
	if len(channels) > 0 {
		args.AllUpdatesRule = billing.BudgetAllUpdatesRuleArgs{MonitoringNotificationChannels: channels}
	}
	_, err = billing.NewBudget(b.ctx, "budget", args, b.onGoogle, pulumi.Provider(provider))
	return err
}

// billingProvider names a project for the budget API's own quota, without which it refuses a person's login.
// A provider of our own reads none of the stack's gcp: keys, so it is given those that sign in.
func (b *builder) billingProvider() (*gcp.Provider, error) {
	signIn := func(key string) pulumi.StringPtrInput {
		if value := b.google.SignIn[key]; value != "" {
			return layer.SecretIf(true, pulumi.String(value)).ToStringOutput()
		}
		return nil
	}
	return gcp.NewProvider(b.ctx, "billing", &gcp.ProviderArgs{
		Project: b.project, BillingProject: b.project, UserProjectOverride: pulumi.Bool(true),
		Credentials: signIn("credentials"), AccessToken: signIn("accessToken"), ImpersonateServiceAccount: signIn("impersonateServiceAccount"),
	}, b.onGoogle)
}
