// Command doctor checks, through gcloud, that a Google Cloud project is ready for a stack's first update.
// It only reads. `make doctor` runs it.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"go.yaml.in/yaml/v3"

	"gke-gpu-platform/settings"
)

func main() {
	stack := flag.String("stack", "", "the stack to check; the selected one by default")
	flag.Parse()
	plan, err := readPlan(*stack)
	if err == nil {
		err = examine(os.Stdout, plan)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// readPlan checks the stack's config as a preview does, but for the models' sizes.
func readPlan(stack string) (*settings.Plan, error) {
	var project struct{ Name string }
	file, err := os.ReadFile("Pulumi.yaml")
	if err := errors.Join(err, yaml.Unmarshal(file, &project)); err != nil {
		return nil, err
	}
	if stack == "" {
		selected, err := output("pulumi", "stack", "--show-name")
		if err != nil {
			return nil, fmt.Errorf("%w\nSelect a stack with pulumi stack select, or name it: make doctor STACK=NAME", err)
		}
		stack = strings.TrimSpace(string(selected))
	}
	// The secrets are read only for their checks, and go no further.
	var config map[string]struct {
		Value  string
		Secret bool
	}
	listed, err := output("pulumi", "config", "--json", "--show-secrets", "--stack", stack)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(listed, &config); err != nil {
		return nil, fmt.Errorf("reading what pulumi config printed: %w", err)
	}
	source := settings.Source{Project: project.Name, Stack: stack[strings.LastIndex(stack, "/")+1:], Values: map[string]string{}}
	for key, entry := range config {
		source.Values[key] = entry.Value
		if entry.Secret {
			source.SecretKeys = append(source.SecretKeys, key)
		}
	}
	return settings.Resolve(source)
}

// output runs a program with no input. Its error quotes what the program said.
func output(program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil && stderr.Len() > 0 {
		return nil, errors.New(strings.Join(strings.Fields(stderr.String()), " "))
	}
	return stdout, err
}

// gcloud decodes the answer to a command. With --quiet, gcloud never offers to enable an API or to install a component.
func gcloud(into any, args ...string) error {
	answer, err := output("gcloud", append(args, "--format=json", "--quiet")...)
	if err != nil {
		return err
	}
	return json.Unmarshal(answer, into)
}
