// Package usage is the command that shows what the teams have used over a period. It changes nothing.
package usage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gke-gpu-platform/internal/cli/cluster"
	"gke-gpu-platform/internal/cli/output"
	"gke-gpu-platform/internal/contract"
	"gke-gpu-platform/internal/kube/ledger"
)

type options struct {
	connect      cluster.Connector
	out, notes   io.Writer
	format       *output.Format
	since, until string
	// oneTeam limits an administrator's view to the chosen namespace.
	oneTeam bool
}

// NewCommand returns the command usage.
func NewCommand(connect cluster.Connector) *cobra.Command {
	o := options{connect: connect}
	command := &cobra.Command{
		Use: "usage", Short: "Show GPU hours, tokens and dollars by team, and tokens by key", Args: cobra.NoArgs,
		Example: "  gpuctl usage --since 30d\n  gpuctl usage --since 2026-11 --until 2026-12 -o json",
		RunE: func(command *cobra.Command, _ []string) error {
			o.out, o.notes, o.oneTeam = command.OutOrStdout(), command.ErrOrStderr(), command.Flags().Changed("namespace")
			return o.run(command.Context(), time.Now())
		},
	}
	command.Flags().StringVar(&o.since, "since", "7d", "where to begin: "+timeExamples)
	command.Flags().StringVar(&o.until, "until", "", "where to end, if not now; the day or month named is left out")
	o.format = output.AddFlag(command)
	return command
}

func (o options) run(ctx context.Context, now time.Time) error {
	since, until, err := parseRange(o.since, o.until, now)
	if err != nil {
		return err
	}
	c, err := o.connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	record, team, err := o.read(ctx, c)
	if err != nil {
		return err
	}
	// The operator writes nothing until something has been used, so look for another cause before showing zeros.
	switch directions, err := c.Directions(ctx); {
	case err != nil && record.IsEmpty():
		return err
	case err != nil || directions.Operator:
	case record.IsEmpty():
		return errors.New("this stack keeps no record of usage, since it has no operator; " +
			"an administrator can set tuning.enabled to true and, on an existing cluster, tuning.imageRepository")
	default:
		_, _ = fmt.Fprintln(o.notes, "This stack has no operator now, so nothing has been recorded since tuning was turned off.")
	}
	summed := sum(record, team, since, until, now)
	if o.format.IsJSON() {
		return output.JSON(o.out, summed)
	}
	return summed.print(o.out)
}

// read returns the whole ledger, or the one team's that the user may see or has chosen. It names that team.
func (o options) read(ctx context.Context, c *cluster.Cluster) (record ledger.Ledger, team string, err error) {
	labelled := metav1.ListOptions{LabelSelector: ledger.Label}
	stored, err := c.CoreV1().ConfigMaps(contract.OperatorNamespace).List(ctx, labelled)
	if apierrors.IsForbidden(err) {
		record, err = readStatement(ctx, c)
		return record, c.Namespace, err
	} else if err != nil {
		return record, "", fmt.Errorf("listing the ConfigMaps of %s: %w", contract.OperatorNamespace, err)
	}
	if record, err = ledger.Read(stored.Items); err != nil {
		return record, "", fmt.Errorf("%w; restore it, or delete it to go on without its figures", err)
	}
	if o.oneTeam {
		return record.Of(c.Namespace), c.Namespace, nil
	}
	return record, "", nil
}

func readStatement(ctx context.Context, c *cluster.Cluster) (ledger.Ledger, error) {
	lease, err := c.CoordinationV1().Leases(c.Namespace).Get(ctx, contract.UsageName, metav1.GetOptions{})
	switch {
	case err == nil:
		return ledger.ReadStatement(lease)
	case apierrors.IsNotFound(err):
		return ledger.Ledger{}, nil
	case apierrors.IsForbidden(err):
		// This tells of a namespace that is not the user's, and of a stack that is too old.
		if _, cause := c.Directions(ctx); cause != nil {
			return ledger.Ledger{}, cause
		}
	}
	return ledger.Ledger{}, fmt.Errorf("reading the usage of team %s: %w", c.Namespace, err)
}
