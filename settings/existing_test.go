package settings_test

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/internal/stacktest"
)

const twoContexts = `current-context: work
contexts:
- {name: work, context: {cluster: work, user: work}}
- {name: civo, context: {cluster: civo, user: civo}}
clusters:
- {name: work, cluster: {server: "https://127.0.0.1:1"}}
- {name: civo, cluster: {server: "https://127.0.0.1:2", certificate-authority: ca.crt}}
users:
- {name: work, user: {token: other-clusters-token}}
- {name: civo, user: {token: civo-token}}
`

func homeWith(t *testing.T, kubeconfig string) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("KUBECONFIG", filepath.Join(home, "config"))
	require.NoError(t, os.WriteFile(filepath.Join(home, "config"), []byte(kubeconfig), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(home, "ca.crt"), []byte("the CA"), 0o600))
}

const chosenCivo = "gpuQuota: 2\nexistingCluster: {kubeconfig: ~/config, context: civo}"

func TestOnlyTheChosenContextIsKept(t *testing.T) {
	homeWith(t, twoContexts)
	existing := stacktest.Plan(t, chosenCivo).Existing
	kubeconfig := string(existing.Kubeconfig)
	assert.Equal(t, "civo", existing.Name)
	assert.Contains(t, kubeconfig, "current-context: civo")
	assert.Contains(t, kubeconfig, "namespace: llm")
	assert.Contains(t, kubeconfig, "certificate-authority-data: "+base64.StdEncoding.EncodeToString([]byte("the CA")))
	assert.NotContains(t, kubeconfig, "other-clusters-token")

	homeWith(t, "\ufeff"+strings.ReplaceAll(twoContexts, "\n", "\r\n"))
	assert.Equal(t, existing, stacktest.Plan(t, chosenCivo).Existing, "as Windows saves it")

	homeWith(t, strings.ReplaceAll(twoContexts, "127.0.0.1:2", "127.0.0.1:3"))
	assert.Equal(t, existing.Identity, stacktest.Plan(t, chosenCivo).Existing.Identity, "a new address must not replace every object")
	assert.NotEqual(t, existing.Identity, stacktest.Plan(t, stacktest.Existing("")).Existing.Identity)
}

func TestAPastedKubeconfigKeepsItsOwnQuotes(t *testing.T) {
	const rest = `contexts: [{name: a, context: {cluster: a, user: a}}]
clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}]
users:
- name: a
  user:
    token: "abc"`
	for _, pasted := range []string{rest, `"apiVersion": "v1"` + "\n" + rest + "\n", "'" + rest + "'"} {
		plan := stacktest.Plan(t, "gpuQuota: 2\nexistingCluster: {kubeconfig: "+strconv.Quote(pasted)+"}")
		assert.Contains(t, string(plan.Existing.Kubeconfig), "token: abc\n")
	}
}

func TestExistingClusterRefusals(t *testing.T) {
	homeWith(t, twoContexts)
	for config, says := range map[string]string{
		"gpuQuota: 2\nexistingCluster: {context: work}":                          "existingCluster.kubeconfig: is not set",
		"gpuQuota: 2\nexistingCluster: {kubeconfig: missing.yaml}":               `there is no file "missing.yaml"`,
		"gpuQuota: 2\nexistingCluster: {kubeconfig: ~/ca.crt}":                   "is not a kubeconfig",
		"gpuQuota: 2\nexistingCluster: {kubeconfig: ~/config}":                   "existingCluster.context: is not set, and the kubeconfig has several; use work or civo",
		"gpuQuota: 2\nexistingCluster: {kubeconfig: ~/config, context: civi}":    "did you mean civo?",
		"existingCluster: {kubeconfig: ~/config, context: civo}":                 "gpuQuota: is not set",
		chosenCivo + "\nteams: {a: {}}":                                          "teams.a.gpuQuota: is not set",
		chosenCivo + "\npools: {train: {}}\nllm: {pool: train}":                  `llm.pool: "train" is not a GPU pool`,
		chosenCivo + "\nteams: {Monitoring: {gpuQuota: 1}}":                      "teams.monitoring: \"monitoring\" is taken for the cluster's metrics collector",
		chosenCivo + "\nnamespace: monitoring":                                   "metrics collector",
		stacktest.Existing("storageSize: 100"):                                   "with its unit",
		stacktest.Existing("accessMode: shared"):                                 "ReadWriteOnce or ReadWriteMany",
		stacktest.Existing("nodeSelector: {nvidia: {com/gpu: {present: true}}}"): "a name with dots goes in brackets",
	} {
		problems := problemsOf(t, config)
		assert.Len(t, problems, 1, problems.Error())
		assert.ErrorContains(t, problems, says)
	}
}

func TestBrokenKubeconfigIsNotQuotedEvenWhenItIsNotMarkedSecret(t *testing.T) {
	for _, contents := range []string{`"contexts: marker\nusers: ["`, `"contexts: marker\n"`, strings.Repeat("marker", 100)} {
		assert.NotContains(t, problemsOf(t, "gpuQuota: 2\nexistingCluster: {kubeconfig: "+contents+"}").Error(), "marker")
	}
}

func TestExistingClusterWarnsOfGoogleKeysAndOfAMissingOperator(t *testing.T) {
	plan := stacktest.Plan(t, stacktest.Existing("accessMode: RWX, storageSize: 2 tib")+"gpuType: k80\ngcp:zone: nowhere", "existingCluster")
	assert.Nil(t, plan.Google)
	assert.Nil(t, plan.Tuning)
	assert.Equal(t, []string{"ReadWriteMany", "2Ti"}, []string{plan.Storage.AccessMode, plan.Storage.Size})
	require.Len(t, plan.Warnings, 3)
	assert.Equal(t, []string{"gcp:zone: has no effect on an existing cluster", "gpuType: has no effect on an existing cluster"}, plan.Warnings[:2])
	assert.Contains(t, plan.Warnings[2], "CRD is installed without its operator")
}

func TestAnAgentThatCannotKeepItsPolicyIsWarnedOf(t *testing.T) {
	for _, rl := range []string{"rl: {replicas: 2}", "rl: {steps: 9}"} {
		assert.Contains(t, strings.Join(stacktest.Plan(t, stacktest.Existing("")+rl).Warnings, ""), "the RL agent can't use the volume")
		assert.NotContains(t, strings.Join(stacktest.Plan(t, stacktest.Existing("accessMode: ReadWriteMany")+rl).Warnings, ""), "RL agent")
	}
}
