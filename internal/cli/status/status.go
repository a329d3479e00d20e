// Package status is the command that shows what a deployed stack runs and costs now. It changes nothing.
package status

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"gke-gpu-platform/internal/cli/cluster"
)

type options struct {
	connect cluster.Connector
	out     io.Writer
	format  string
}

// NewCommand returns the command status.
func NewCommand(connect cluster.Connector) *cobra.Command {
	o := options{connect: connect}
	command := &cobra.Command{
		Use: "status", Short: "Show what the stack runs and costs now", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			o.out = command.OutOrStdout()
			return o.run(command.Context())
		},
	}
	command.Flags().StringVarP(&o.format, "output", "o", "text", "text or json")
	return command
}

func (o options) run(ctx context.Context) error {
	if o.format != "text" && o.format != "json" {
		return fmt.Errorf("-o takes text or json, and not %q", o.format)
	}
	c, err := o.connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	seen, err := look(ctx, c)
	if err != nil {
		return err
	}
	if o.format == "text" {
		return seen.report().print(o.out)
	}
	encoder := json.NewEncoder(o.out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(seen.report())
}
