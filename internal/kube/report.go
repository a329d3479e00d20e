package kube

import (
	"context"
	"encoding/json"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// ReportAnnotation holds a Report on the Lease that each gateway pod has.
	ReportAnnotation = "myorg.example.com/gateway-report"
	// RenewAfter is the longest that a gateway leaves a report which still counts as it is. An idle gateway writes nothing.
	RenewAfter = 10 * time.Second
	// An older report is that of a gateway which has died, and counts as empty.
	staleAfter = 3 * RenewAfter
)

// Report is what one replica of the gateway sees.
type Report struct {
	// Load is the requests in flight, by Deployment.
	Load map[string]int `json:"load,omitempty"`
	// Charged is the requests or tokens that the replica has ever counted against each limit.
	Charged map[string]int `json:"charged,omitempty"`
}

// Reports returns the current reports, by the gateway's pod.
func Reports(ctx context.Context, from client.Reader, namespace string, now time.Time) (map[string]Report, error) {
	var leases coordinationv1.LeaseList
	err := from.List(ctx, &leases, client.InNamespace(namespace))
	reports := map[string]Report{}
	for _, lease := range leases.Items {
		var report Report
		if json.Unmarshal([]byte(lease.Annotations[ReportAnnotation]), &report) != nil || lease.Spec.RenewTime == nil {
			continue
		}
		if now.Sub(lease.Spec.RenewTime.Time) > staleAfter {
			report.Load = nil
		}
		reports[lease.Name] = report
	}
	return reports, err
}
