package toolchain

import "context"

// Only the tests of the alert rules and the dashboard install these.
var (
	Prometheus = Tool{Name: "prometheus", Version: "2.34.0", Takes: "20 s", install: func(ctx context.Context, tool Tool, into string) error {
		return fromCondaForge(ctx, into, "prometheus="+tool.Version)
	}}
	// Promtool is compiled, since conda-forge's package has only the server. The module's 0.316 is Prometheus 3.16.
	// The tag leaves out the clients of every cloud that Prometheus can find targets in.
	Promtool = Tool{Name: "promtool", Version: "0.316.0", Takes: "2 min", install: goInstall("github.com/prometheus/prometheus/cmd/promtool", "-tags=remove_all_sd")}
)
