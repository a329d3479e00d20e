// Verify waits until a deployed stack works, and otherwise says why it does not. It changes nothing, and wakes no model.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"k8s.io/klog/v2"

	"gke-gpu-platform/operator/cli/cluster"
)

func main() {
	timeout := flag.String("timeout", "30m", "how long to wait")
	flag.Parse()
	klog.SetLogger(klog.Logger{}) // A failed port-forward is reported as a cause, and need not be logged too.
	if err := run(*timeout); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(timeout string) error {
	limit, err := time.ParseDuration(strings.TrimSpace(timeout))
	if err != nil || limit <= 0 {
		return fmt.Errorf("TIMEOUT is %q; give a time with its unit, such as 90s or 30m", timeout)
	}
	c, err := cluster.Connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	v := verifier{Cluster: c, key: strings.TrimSpace(os.Getenv(keyVariable)), forward: portForwarder(c)}
	if v.stack, err = c.Stack(ctx); err != nil {
		return err
	}
	return await(ctx, os.Stdout, pace{between: 3 * time.Second, patience: time.Minute}, v.checks())
}

// check says what it found to work, or else why that does not work yet.
type check struct {
	name string
	look func(context.Context) (string, error)
}

// lasting marks a cause that will not go by itself, so that it is not worth waiting until the deadline.
type lasting struct{ error }

// pace is how long to wait between rounds, and for how long to put up with a lasting cause, which may be left over from before an update.
type pace struct{ between, patience time.Duration }

// await repeats all the checks until they pass in the same round, so that one which passed early and then broke is seen.
func await(ctx context.Context, out io.Writer, p pace, checks []check) error {
	said, lastingSince := map[string]string{}, map[string]time.Time{}
	var causes []string
	for {
		var failed []string
		hopeless := false
		for _, c := range checks {
			result, err := c.look(ctx)
			line := fmt.Sprintf("ok       %s: %s", c.name, result)
			if _, lasts := errors.AsType[lasting](err); lasts {
				lastingSince[c.name] = cmp.Or(lastingSince[c.name], time.Now())
				hopeless = hopeless || time.Since(lastingSince[c.name]) >= p.patience
			} else {
				delete(lastingSince, c.name)
			}
			if err != nil {
				failed = append(failed, c.name+": "+cluster.OneLine(err.Error()))
				line = "waiting  " + failed[len(failed)-1]
			}
			if ctx.Err() == nil && said[c.name] != line {
				said[c.name] = line
				_, _ = fmt.Fprintln(out, line)
			}
		}
		// In a round that the deadline cuts short, the deadline would be the only cause.
		if ctx.Err() == nil || causes == nil {
			causes = failed
		}
		switch {
		case len(failed) == 0:
			_, err := fmt.Fprintln(out, "The stack works.")
			return err
		case hopeless:
			return fmt.Errorf("the stack does not work, and waiting will not mend it:\n  %s", strings.Join(causes, "\n  "))
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("the stack does not work, and the time is up:\n  %s", strings.Join(causes, "\n  "))
		case <-time.After(p.between):
		}
	}
}
