//go:build e2e

package maketest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"gke-gpu-platform/sandbox/cloud"
	"gke-gpu-platform/sandbox/toolchain"
	"gke-gpu-platform/sandbox/workspace"
)

// The only form of condition that runWorkflow understands.
var actionCondition = regexp.MustCompile(`^env\.ACTION == '(\w+)'$`)

// runWorkflow runs the example workflow's own scripts, as GitHub would for that action. The steps that install tools and sign in are the sandbox's shell.
func (u user) runWorkflow(t *testing.T, action string, env ...string) (output string, err error) {
	var workflow struct {
		Jobs map[string]struct {
			Steps []struct {
				If, Run, Uses string
				With          map[string]string
			}
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(u.read(t, "examples/github/deploy.yml")), &workflow))
	// Each run has a new checkout, so what a step writes to the stack file is lost.
	stackFile := u.read(t, "Pulumi.sandbox.yaml")
	defer func() { require.NoError(t, os.WriteFile(u.StackFile("sandbox"), []byte(stackFile), 0o600)) }()
	env = append(env, "ACTION="+action, "RUNNER_TEMP="+t.TempDir(), "PULUMI_STACK=sandbox")

	for _, step := range workflow.Jobs["pulumi"].Steps {
		if strings.HasPrefix(step.Uses, "pulumi/actions") {
			assert.Equal(t, toolchain.Pulumi.Version, step.With["pulumi-version"], "the workflow should pin the release that is tested")
		}
		applies := step.If == "" || slices.ContainsFunc(strings.Split(step.If, " || "), func(condition string) bool {
			require.Regexp(t, actionCondition, condition)
			return actionCondition.FindStringSubmatch(condition)[1] == action
		})
		if step.Run == "" || !applies {
			continue
		}
		said, err := u.command(shell + "set -o pipefail; export CI=true " + strings.Join(env, " ") + "\n" + step.Run).CombinedOutput()
		if output += string(said); err != nil {
			return output, err
		}
	}
	return output, nil
}

func (u user) mustRunWorkflow(t *testing.T, action string, env ...string) string {
	t.Helper()
	output, err := u.runWorkflow(t, action, env...)
	require.NoError(t, err, output)
	return output
}

func (u user) read(t *testing.T, file string) string {
	text, err := os.ReadFile(filepath.Join(u.Project, file))
	require.NoError(t, err)
	return string(text)
}

// The role view is narrower than Google's container.viewer, which also reads nodes, CRDs and rights.
func (u user) previewOnlyReads(t *testing.T) {
	token := strings.TrimSpace(u.sh(t, shell+`kubectl create serviceaccount preview -n default >/dev/null
		kubectl create clusterrolebinding preview --clusterrole=view --serviceaccount=default:preview >/dev/null
		kubectl create token preview -n default`))
	asReader := workspace.TokenVariable + "=" + token
	assert.Contains(t, u.sh(t, shell+"pulumi stack output kubeconfig --show-secrets > reader.yaml\n"+asReader+" kubectl --kubeconfig reader.yaml auth whoami"), "default:preview")
	require.NoError(t, u.Cloud().SetFaults(cloud.Faults{ReadOnlyProjects: []string{workspace.ProjectID}}))
	u.sh(t, shell+"cp Pulumi.sandbox.yaml main.yaml; pulumi config set-all --path --plaintext teams.search.gpuQuota=1 --plaintext maxNodes=3 --plaintext llm.replicas=2 --plaintext gpuPod.command[0]=true")

	stored := fmt.Sprintf("find %q -type f -exec cksum {} + | sort; find %[1]q -printf '%%p %%T@\n' | sort", u.Path("backend"))
	before := u.sh(t, stored)
	assert.Regexp(t, `(?s)team-search.*replicas: 1 => 2.*to create`, u.mustRunWorkflow(t, "preview", asReader))
	assert.Equal(t, before, u.sh(t, stored), "the account may not write to the state's bucket, not even a lock")

	u.sh(t, "mv main.yaml Pulumi.sandbox.yaml")
	require.NoError(t, u.Cloud().SetFaults(cloud.Faults{}))
}

func (u user) driftIsFoundAndRestored(t *testing.T) {
	u.sh(t, shell+"kubectl delete pods -l app.kubernetes.io/name=gpu-pod")
	u.mustRunWorkflow(t, "drift")
	u.sh(t, shell+"kubectl delete resourcequota gpu-quota -n research")
	output, err := u.runWorkflow(t, "drift")
	require.Error(t, err, output)
	assert.Contains(t, output, "team-research/gpu-quota")
	assert.Empty(t, u.sh(t, shell+"kubectl get resourcequotas -n research -o name"), "the check changes nothing")

	assert.Contains(t, u.mustRunWorkflow(t, "deploy"), "The stack works.")
	assert.Equal(t, "1", u.sh(t, shell+"kubectl get resourcequota gpu-quota -n research -o jsonpath={.status.hard.*}"))
}

func (u user) pauseOutlastsAPush(t *testing.T) {
	for _, action := range []string{"pause", "deploy"} {
		assert.Regexp(t, `(?s) is paused\nCost now.*\n/models/tiny +paused`, u.mustRunWorkflow(t, action))
	}
	u.mustRunWorkflow(t, "drift")
	assert.Regexp(t, `(?s)llm: /models/tiny answers.*\n/models/tiny +awake`, u.mustRunWorkflow(t, "resume"))
}
