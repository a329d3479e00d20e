package gcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/controlplane"
	"gke-gpu-platform/sandbox/simulator"
	"gke-gpu-platform/sandbox/workspace"
)

var (
	// What is left of a query without its matchers, ranges, texts, groupings and functions is its metrics.
	notAMetric = regexp.MustCompile(`\{[^}]*\}|\[[^\]]*\]|"[^"]*"|\b(by|without|on|ignoring|group_left|group_right) *\([^)]*\)|\w+ *(by *\([^)]*\) *)?\(|\b(and|or|unless|bool)\b`)
	metricName = regexp.MustCompile(`\b[A-Za-z_][\w:]*`)
	queryPath  = regexp.MustCompile(`^/v1/projects/([^/]+)/location/global/prometheus/api/v1/query$`)
)

// unwrittenMetric names a metric of the query that the project has never had, or gives "". The stand-in scrapes nothing and
// evaluates no PromQL, so the only metric that it knows to be written is ALERTS, once a rule that always fires has had time to.
func (a account) unwrittenMetric(ctx context.Context, project, query string) string {
	clusters, _ := a.Cloud().List(cloud.Cluster)
	alertsWritten := slices.ContainsFunc(clusters, func(cluster cloud.Resource) bool {
		plane := controlplane.At(a.ClusterDir(cluster.ID))
		return cluster.Props["project"] == project && plane.Connect() == nil && simulator.HasWrittenAlerts(ctx, plane)
	})
	for _, name := range metricName.FindAllString(notAMetric.ReplaceAllString(query, " "), -1) {
		if name != "ALERTS" || !alertsWritten {
			return name
		}
	}
	return ""
}

// MonitoringAPI stands in for Cloud Monitoring's PromQL endpoint. A query has one series if its metrics have been written, and else none.
func MonitoringAPI(w workspace.Workspace) http.Handler {
	return http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
		path, series := queryPath.FindStringSubmatch(request.URL.Path), `{"metric": {}, "value": [0, "1"]}`
		switch {
		case path == nil:
			http.Error(out, "the Cloud Monitoring stand-in knows only PromQL queries", http.StatusNotFound)
			return
		case request.Header.Get("Authorization") != "Bearer "+cloud.AccessToken:
			http.Error(out, "Cloud Monitoring stand-in: no valid access token", http.StatusUnauthorized)
			return
		case account{Workspace: w}.unwrittenMetric(request.Context(), path[1], request.FormValue("query")) != "":
			series = ""
		}
		_, _ = fmt.Fprintf(out, `{"status": "success", "data": {"resultType": "vector", "result": [%s]}}`, series)
	})
}

func (a account) checkAlertPolicy(ctx context.Context, policy cloud.Props, all []cloud.Resource) error {
	condition := policy.Object("conditions.0.conditionPrometheusQueryLanguage")
	if condition == nil || len(policy.List("conditions")) != 1 {
		return errors.New("error 400: a PromQL policy has one condition, and the stand-in knows no other kind")
	}
	if interval, err := time.ParseDuration(condition.Text("evaluationInterval")); condition["evaluationInterval"] != nil && (err != nil || interval%(30*time.Second) != 0) {
		return errors.New("error 400: evaluationInterval must be a multiple of 30 seconds")
	}
	if name := a.unwrittenMetric(ctx, policy.Text("project"), condition.Text("query")); name != "" {
		return fmt.Errorf("error 400: the PromQL metric %s is invalid: it has never been written", name)
	}
	return checkChannels(policy.List("notificationChannels"), all)
}

func checkChannels(names []any, all []cloud.Resource) error {
	for _, name := range names {
		if !slices.ContainsFunc(all, func(r cloud.Resource) bool { return r.Type == cloud.NotificationChannel && r.ID == name }) {
			return fmt.Errorf("error 400: there is no notification channel %v", name)
		}
	}
	return nil
}

func (a account) checkBudget(budget cloud.Props, all []cloud.Resource) error {
	const api = "billingbudgets.googleapis.com"
	if !slices.ContainsFunc(all, func(r cloud.Resource) bool { return r.ID == a.billingProject+"/"+api }) {
		return errors.New("error 403: " + api + " needs a quota project that has it enabled; give the provider userProjectOverride and billingProject")
	}
	channels := budget.List("allUpdatesRule.monitoringNotificationChannels")
	_, unitsErr := strconv.Atoi(budget.Text("amount.specifiedAmount.units"))
	switch {
	case unitsErr != nil:
		return errors.New("error 400: the budget's units must be a whole number, as text")
	case len(budget.Object("budgetFilter.labels")) > 1 || len(channels) > 5:
		return errors.New("error 400: a budget takes one label and five notification channels at most")
	case slices.ContainsFunc(budget.List("budgetFilter.projects"), func(project any) bool {
		_, err := strconv.Atoi(strings.TrimPrefix(fmt.Sprint(project), "projects/"))
		return err != nil
	}):
		return errors.New("error 400: a budget's projects are written projects/NUMBER")
	}
	return checkChannels(channels, all)
}

// storeDashboard keeps the JSON as Google gives it back, without zeros and empty lists. A program that sends any sees a change for ever.
func storeDashboard(dashboard cloud.Props) error {
	var document map[string]any
	if err := json.Unmarshal([]byte(dashboard.Text("dashboardJson")), &document); err != nil || document["displayName"] == nil {
		return errors.Join(errors.New("error 400: a dashboard is JSON with a displayName"), err)
	}
	if dropEmpty(document) {
		text, err := json.Marshal(document)
		dashboard["dashboardJson"] = string(text)
		return err
	}
	return nil
}

func dropEmpty(value any) (dropped bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropped = dropEmpty(item) || dropped
		}
	case map[string]any:
		for key, item := range value {
			if empty(item) {
				delete(value, key)
			}
			dropped = dropEmpty(item) || empty(item) || dropped
		}
	}
	return dropped
}
