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

// Reasons that only a trainer's report has. Its other reasons are also values of status.reason.
const (
	reportSucceeded   = "Succeeded"
	reportInterrupted = "Interrupted"
)

// reportOf reads a termination log. Any text that is not a report becomes the message: when a trainer leaves no report,
// the kubelet puts the end of the container's log there.
func reportOf(exit *corev1.ContainerStateTerminated) Report {
	var report Report
	if json.Unmarshal([]byte(exit.Message), &report) != nil || report.Reason == "" {
		return Report{Message: strings.TrimSpace(exit.Message)}
	}
	return report
}

// Progress returns the latest report in the tail of a log. A line without a loss keeps the earlier line's loss.
func Progress(log string) Report {
	var latest Report
	for line := range strings.Lines(log) {
		var report Report
		// The marker may be in the middle of a line, after a progress bar that printed no newline.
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
