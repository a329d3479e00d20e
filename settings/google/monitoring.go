package google

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gke-gpu-platform/settings/internal/check"
	"gke-gpu-platform/settings/internal/decode"
)

var billingAccountPattern = regexp.MustCompile(`^[0-9A-F]{6}(-[0-9A-F]{6}){2}$`)

// A Cloud Billing budget takes no more addresses than this.
const maxBudgetEmails = 5

// MonitoringConfig is the section monitoring.
type MonitoringConfig struct {
	Enabled     *bool    `key:"enabled"`
	AlertEmails []string `key:"alertEmails" as:"name"`
}

// BudgetConfig is the section budget.
type BudgetConfig struct {
	BillingAccount string `key:"billingAccount" as:"name"`
	Monthly        int    `key:"monthly" range:"1,1000000000"`
}

// Monitoring is scraping, a dashboard and alerts on Google Cloud.
type Monitoring struct{ AlertEmails []string }

// Budget is a Cloud Billing budget. It warns, and stops nothing.
type Budget struct {
	BillingAccount string
	Monthly        int // in US dollars
	AlertEmails    []string
}

// SetDefaults gives each key its default.
func (c *MonitoringConfig) SetDefaults() { c.Enabled = new(true) }

func resolveMonitoring(r *decode.Report, given MonitoringConfig, budget *BudgetConfig) (*Monitoring, *Budget) {
	for i, address := range given.AlertEmails {
		if !check.IsEmailAddress(address) {
			r.Fail(fmt.Sprintf("monitoring.alertEmails[%d]", i), "%q is not an email address; give the address alone, with no name or prefix", address)
		}
	}
	emails := slices.Compact(slices.Sorted(slices.Values(given.AlertEmails)))
	var monitoring *Monitoring
	if *given.Enabled {
		monitoring = &Monitoring{AlertEmails: emails}
	} else if len(emails) > 0 && budget == nil {
		r.Warn("monitoring.alertEmails", "has no effect while monitoring.enabled is false and there is no budget")
	}
	if budget == nil {
		return monitoring, nil
	}
	return monitoring, resolveBudget(r, *budget, emails)
}

func resolveBudget(r *decode.Report, given BudgetConfig, emails []string) *Budget {
	account := strings.ToUpper(strings.TrimPrefix(given.BillingAccount, "billingaccounts/"))
	if !billingAccountPattern.MatchString(account) {
		r.Fail("budget.billingAccount", "%q is not a billing account's ID, such as 01A2B3-C4D5E6-F7A8B9; gcloud billing projects describe shows the project's", given.BillingAccount)
	}
	if given.Monthly == 0 {
		r.Fail("budget.monthly", "is not set; give whole US dollars a month")
	}
	if len(emails) > maxBudgetEmails {
		r.Fail("monitoring.alertEmails", "has %d addresses, but a budget takes %d; use a mailing list", len(emails), maxBudgetEmails)
	}
	return &Budget{BillingAccount: account, Monthly: given.Monthly, AlertEmails: emails}
}
