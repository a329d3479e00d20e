package attempt

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Report is what a trainer says, in its termination log or in a progress line.
type Report struct {
	Reason     string   `json:"reason"`
	Message    string   `json:"message"`
	Step       int64    `json:"step"`
	TotalSteps int64    `json:"totalSteps"`
	Loss       *float64 `json:"loss"`
	Output     string   `json:"output"`
}

// Reasons in a report that are not also reasons in a status.
const (
	reportSucceeded   = "Succeeded"
	reportInterrupted = "Interrupted"
)

// reportOf reads a termination log. Anything but a report, such as the end of the container's
// log that the kubelet falls back to, becomes the message.
func reportOf(exit *corev1.ContainerStateTerminated) Report {
	var report Report
	if json.Unmarshal([]byte(exit.Message), &report) != nil || report.Reason == "" {
		return Report{Message: strings.TrimSpace(exit.Message)}
	}
	return report
}

// Progress gives the latest figures in the tail of a log. A line without a loss keeps the one before.
func Progress(log string) Report {
	var latest Report
	for line := range strings.Lines(log) {
		var report Report
		// A progress bar may have left its line unfinished.
		_, figures, found := strings.Cut(line, "TUNING_PROGRESS ")
		if !found || json.Unmarshal([]byte(figures), &report) != nil {
			continue
		}
		if report.Loss == nil {
			report.Loss = latest.Loss
		}
		latest = report
	}
	return latest
}
