package workspace

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"gke-gpu-platform/sandbox/cloud"
)

// ProjectID is the made-up Google Cloud project of the sandbox's stacks.
const ProjectID = "sandbox-project"

// Command prepares a program to run in the project, as it would in the sandbox's shell.
func (w Workspace) Command(program string, args ...string) *exec.Cmd {
	if program == "pulumi" || program == "kubectl" {
		program = w.Path("bin", program)
	}
	cmd := exec.Command(program, args...)
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, StackVariable+"=") })
	cmd.Dir, cmd.Env = w.Project, append(inherited, w.Env()...)
	return cmd
}

// StackFile is the path of a stack's config.
func (w Workspace) StackFile(stack string) string {
	return filepath.Join(w.Project, "Pulumi."+stack+".yaml")
}

// CopyConfig writes a stack's file with the config of another, for the made-up project.
// The source's secrets provider is left behind: the sandbox has its own passphrase.
func (w Workspace) CopyConfig(source, stack string) error {
	text, err := os.ReadFile(filepath.Join(w.Project, source))
	if err != nil {
		return err
	}
	var file struct {
		Config map[string]any `json:"config"`
	}
	if err := yaml.Unmarshal(text, &file); err != nil {
		return err
	}
	config := map[string]any{}
	for key, value := range file.Config {
		if encoded, _ := yaml.Marshal(value); !bytes.Contains(encoded, []byte("secure: ")) {
			config[key] = value
		}
	}
	if config["gcp:zone"] != nil || config["gcp:region"] != nil {
		config["gcp:project"] = ProjectID
	}
	file.Config = config
	if text, err = yaml.Marshal(file); err != nil {
		return err
	}
	return os.WriteFile(w.StackFile(stack), text, 0o600)
}

// Wipe ends every process, and deletes the cloud and the stacks that lived in it. It keeps, and
// returns, the stacks that have objects on a cluster elsewhere: they would be orphaned.
func (w Workspace) Wipe() (kept []string, err error) {
	if err := w.RemoveClusters(); err != nil {
		return nil, err
	}
	backend := w.Path("backend", ".pulumi")
	states, err := fs.Glob(os.DirFS(backend), "stacks/*/*.json")
	toDelete := []string{w.Path("cloud"), w.Path("volumes"), w.Path("kube-cache"), w.Kubeconfig(), filepath.Join(backend, "locks")}
	for _, file := range states {
		state, readErr := os.ReadFile(filepath.Join(backend, file))
		if readErr != nil || bytes.Contains(state, []byte(`"kubernetes:`)) && !bytes.Contains(state, []byte(cloud.Cluster)) {
			kept, err = append(kept, strings.TrimSuffix(filepath.Base(file), ".json")), errors.Join(err, readErr)
			continue
		}
		stack := strings.TrimSuffix(strings.TrimPrefix(file, "stacks/"), ".json")
		toDelete = append(toDelete, filepath.Join(backend, "history", stack), filepath.Join(backend, "backups", stack))
		for _, suffix := range []string{"", ".attrs", ".bak", ".bak.attrs"} {
			toDelete = append(toDelete, filepath.Join(backend, file+suffix))
		}
	}
	for _, path := range toDelete {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return kept, err
}
