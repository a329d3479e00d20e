package google

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"gke-gpu-platform/settings/internal/decode"
)

// A label goes both to Google Cloud and to Kubernetes, so it follows Google's rules and also ends, as Kubernetes wants, in a letter or digit.
var (
	sharedLabelKeyPattern   = regexp.MustCompile(`^[a-z]([a-z0-9_-]{0,61}[a-z0-9])?$`)
	sharedLabelValuePattern = regexp.MustCompile(`^([a-z0-9]([a-z0-9_-]{0,61}[a-z0-9])?)?$`)
	// Google sets labels that start with goog-, and Kubernetes finds a Job's or a Deployment's pods by the other three.
	takenLabelPattern = regexp.MustCompile(`^(goog-.*|job-name|controller-uid|pod-template-hash)$`)
)

const (
	// StackIDLabel tells a stack's resources from those of every other stack in the project. The budget counts by it.
	StackIDLabel = "stack-id"

	maxGoogleLabels = 64
)

// OwnLabels are the labels that the stack sets by itself.
func (g Google) OwnLabels() map[string]string {
	return map[string]string{"managed-by": "pulumi", "stack": g.Stack, StackIDLabel: g.Prefix}
}

// ResolveLabels checks the user's labels. An existing cluster gets them too, under the same rules.
func ResolveLabels(r *decode.Report, given map[string]string) map[string]string {
	own := Google{}.OwnLabels()
	if most := maxGoogleLabels - len(own); len(given) > most {
		r.Fail("labels", "has %d labels; Google takes %d, and the stack sets %d of its own",
			len(given), maxGoogleLabels, len(own))
	}
	labels := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		key, value := "labels."+name, strings.TrimSpace(given[name])
		// Nothing is put in lower case for the user, since a company's policies and reports match labels exactly.
		switch _, isOwn := own[name]; {
		case !sharedLabelKeyPattern.MatchString(name):
			r.Fail(key, "%q can't name a label: up to 63 lower-case letters, digits, hyphens and underscores, a letter first and a letter or digit last", name)
		case isOwn || takenLabelPattern.MatchString(name):
			r.Fail(key, "is a label that the stack, Google or Kubernetes sets itself; choose another name")
		case !sharedLabelValuePattern.MatchString(value):
			r.Fail(key, "%q can't be a label's value: up to 63 lower-case letters, digits, hyphens and underscores, a letter or digit first and last", value)
		}
		labels[name] = value
	}
	return labels
}
