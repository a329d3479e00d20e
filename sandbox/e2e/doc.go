// Package e2e runs the whole program through the real Pulumi CLI against the sandbox. Its tests need the build tag e2e.
package e2e
