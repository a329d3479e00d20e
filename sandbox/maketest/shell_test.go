//go:build e2e

package maketest

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/workspace"
)

// user is a shell in a project, with a Pulumi login and a kubeconfig that must stay untouched.
type user struct {
	workspace.Workspace
	home string
	// pods is SANDBOX_PODS.
	pods string
	// firstOnPath is a folder to put before PATH, unless it is empty.
	firstOnPath string
}

func newUser(t *testing.T, project string) user {
	u := user{Workspace: workspace.Workspace{Project: project}, home: t.TempDir(), pods: "simulated"}
	t.Cleanup(func() {
		assert.NoError(t, u.RemoveClusters())
		files, err := os.ReadDir(u.home)
		assert.NoError(t, err)
		assert.Empty(t, files, "the sandbox wrote to the user's own Pulumi home or kubeconfig")
	})
	return u
}

func (u user) command(script string) *exec.Cmd {
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir = u.Project
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "MAKE") || strings.HasPrefix(v, "GOFLAGS=") })
	cmd.Env = append(cmd.Env, "PULUMI_HOME="+u.home, "KUBECONFIG="+u.home+"/config", "PULUMI_STACK=theirs", workspace.PodsVariable+"="+u.pods)
	if u.firstOnPath != "" {
		cmd.Env = append(cmd.Env, "PATH="+u.firstOnPath+":"+os.Getenv("PATH"))
	}
	return cmd
}

func (u user) sh(t *testing.T, script string) string {
	t.Helper()
	out, err := u.command(script).CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, out)
	return string(out)
}

// shell starts a script in the sandbox's shell.
const shell = `eval "$(make -s env)"` + "\n"

func (u user) makeUp(t *testing.T) string {
	t.Helper()
	out := u.sh(t, "make up")
	assert.Contains(t, out, "succeeded; its pod was simulated, so nothing was trained")
	return out
}
