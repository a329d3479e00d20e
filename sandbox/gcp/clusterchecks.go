package gcp

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"gke-gpu-platform/sandbox/cloud"
)

var (
	// These leave the length to checkLabels. Counting Unicode letters in a pattern takes 8 MB to compile, each time a stand-in starts.
	labelKey   = regexp.MustCompile(`^[\p{Ll}\p{Lo}][\p{Ll}\p{Lo}\p{N}_-]*$`)
	labelValue = regexp.MustCompile(`^[\p{Ll}\p{Lo}\p{N}_-]*$`)
	weekly     = regexp.MustCompile(`^FREQ=WEEKLY;BYDAY=((?:MO|TU|WE|TH|FR|SA|SU),?)+$`)
)

func checkLabels(labels cloud.Props) error {
	if len(labels) > 64 {
		return errors.New("error 400: a resource takes 64 labels at most")
	}
	for key, value := range labels {
		text := fmt.Sprint(value)
		if !labelKey.MatchString(key) || !labelValue.MatchString(text) || max(utf8.RuneCountInString(key), utf8.RuneCountInString(text)) > 63 {
			return fmt.Errorf("error 400: invalid label %q: %q", key, value)
		}
	}
	return nil
}

// checkCluster refuses the settings that GKE does. old is nil for a new cluster.
func checkCluster(cluster, old cloud.Props) error {
	if group := cluster.Text("authenticatorGroupsConfig.securityGroup"); group != "" && !strings.HasPrefix(group, "gke-security-groups@") {
		return fmt.Errorf("error 400: the security group %q is not named gke-security-groups", group)
	}
	// The provider changes the authorized networks before the endpoint, so an endpoint that was private counts too.
	const isPrivate = "privateClusterConfig.enablePrivateEndpoint"
	if cluster.At(isPrivate) == true || old.At(isPrivate) == true {
		if err := checkOnlyInternal(cluster.Object("masterAuthorizedNetworksConfig")); err != nil {
			return err
		}
	}
	return checkWindow(cluster.Object("maintenancePolicy.recurringWindow"))
}

func checkOnlyInternal(authorized cloud.Props) error {
	if authorized == nil || authorized["gcpPublicCidrsAccessEnabled"] == true {
		return errors.New("error 400: a private endpoint needs authorized networks, without Google's public addresses")
	}
	for i := range authorized.List("cidrBlocks") {
		cidr := authorized.Text(fmt.Sprint("cidrBlocks.", i, ".cidrBlock"))
		if prefix, _ := netip.ParsePrefix(cidr); !prefix.Addr().IsPrivate() {
			return fmt.Errorf("error 400: %s is not a reserved network, which a private endpoint needs", cidr)
		}
	}
	return nil
}

func checkWindow(window cloud.Props) error {
	if window == nil {
		return nil
	}
	start, startErr := time.Parse(time.RFC3339, window.Text("startTime"))
	end, endErr := time.Parse(time.RFC3339, window.Text("endTime"))
	recurrence := window.Text("recurrence")
	if startErr != nil || endErr != nil || !weekly.MatchString(recurrence) {
		return fmt.Errorf("error 400: the stand-in takes only a weekly maintenance window with RFC 3339 times, and not %v", window)
	}
	// Google gives the times back in UTC, so any other form shows as a change for ever.
	window["startTime"], window["endTime"] = start.UTC().Format(time.RFC3339), end.UTC().Format(time.RFC3339)
	const weeksIn92Days = 13
	hours, days := end.Sub(start).Hours(), float64(strings.Count(recurrence, ",")+1)
	if hours < 4 || hours*days*weeksIn92Days < 48 {
		return errors.New("error 400: the maintenance policy must leave 48 hours in any 92 days, in windows of 4 hours or more")
	}
	return nil
}
