package stack

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"gke-gpu-platform/internal/hub"
	"gke-gpu-platform/settings"
)

// readPlan does every check before the first resource, and shows the warnings and the cost.
func readPlan(ctx *pulumi.Context, source settings.Source) (*settings.Plan, error) {
	source.Project, source.Stack, source.Hub = ctx.Project(), ctx.Stack(), hub.LookUp
	// Pulumi's context cannot list the config's keys. They are read from the environment, so that a misspelt one is seen and refused.
	if values := os.Getenv(pulumi.EnvConfig); values != "" {
		if err := json.Unmarshal([]byte(values), &source.Values); err != nil {
			return nil, fmt.Errorf("reading %s: %w", pulumi.EnvConfig, err)
		}
	}
	for key := range source.Values {
		if ctx.IsConfigSecret(key) {
			source.SecretKeys = append(source.SecretKeys, key)
		}
	}
	plan, err := settings.Resolve(source)
	if err != nil {
		return nil, err
	}
	for _, warning := range plan.Warnings {
		err = errors.Join(err, ctx.Log.Warn(warning, nil))
	}
	err = errors.Join(err, ctx.Log.Info(plan.Cost.Summary(), nil))
	if !ctx.DryRun() {
		err = errors.Join(err, ctx.Log.Info("The update does not wait for pods, which may wait for GPU nodes. Watch them with: kubectl get pods,mt -A", nil))
	}
	return plan, err
}
