package toolchain

import "context"

// GoogleProvider is the release of Google's Terraform provider that pulumi-gcp 7.38 wraps, with OpenTofu to drive it. Only one test installs it.
var GoogleProvider = Tool{Name: "terraform-provider-google", Version: "5.42.0", Takes: "20 s", install: func(ctx context.Context, tool Tool, into string) error {
	return fromCondaForge(ctx, into, tool.Name+"="+tool.Version, "opentofu=1.11.5")
}}
