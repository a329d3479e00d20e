// Status shows what a deployed stack runs and costs now. It changes nothing.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"time"

	"gke-gpu-platform/operator/cli/cluster"
)

func main() {
	output := flag.String("o", "text", "text or json")
	flag.Parse()
	if err := run(*output); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(output string) error {
	if output != "text" && output != "json" {
		return fmt.Errorf("-o takes text or json, and not %q", output)
	}
	c, err := cluster.Connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	seen, err := look(ctx, c)
	if err != nil {
		return err
	}
	if output == "text" {
		return seen.report().print(os.Stdout)
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(seen.report())
}
