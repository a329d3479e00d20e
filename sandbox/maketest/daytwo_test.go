//go:build e2e

package maketest

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/harness"
)

func TestDayTwoOnRealPods(t *testing.T) {
	t.Parallel()
	u := newUser(t, harness.New(t).Project)
	u.pods = "real"
	for _, step := range []struct {
		name string
		body func(*testing.T)
	}{
		{"the workflow makes the first deploy, and verifies it", u.firstDeploy},
		{"verify names a missing adapter and a pod that a policy refuses", u.verifyNamesTheCause},
		{"a pull request is previewed by an account that can only read", u.previewOnlyReads},
		{"the nightly check finds a deleted quota, and a deploy restores it", u.driftIsFoundAndRestored},
		{"a pause by hand outlasts a push", u.pauseOutlastsAPush},
		{"the manual's way to another GPU loses no request and no step", u.changeGPU},
	} {
		if !t.Run(step.name, step.body) {
			t.Fatal(u.sh(t, shell+"kubectl get nodes,pods,mt -A -o wide; kubectl get events"))
		}
	}
}

func (u user) firstDeploy(t *testing.T) {
	u.sh(t, shell+`pulumi config set-all --path --plaintext llm.enabled=false --plaintext tuning.sample=false --plaintext teams.research.gpuQuota=1 --plaintext rl.steps=500`)
	assert.Contains(t, u.mustRunWorkflow(t, "deploy"), "ok       rl: the agent answers")
	u.sh(t, shell+"kubectl config set-context --current --namespace llm")
	u.makeTinyModel(t, "tiny", "")
}

func (u user) verifyNamesTheCause(t *testing.T) {
	fails := func(timeout, cause string) {
		output, err := u.command(shell + "make verify TIMEOUT=" + timeout).CombinedOutput()
		require.Error(t, err, string(output))
		assert.Regexp(t, cause, string(output))
	}
	u.sh(t, shell+`kubectl create -f- <<END
{apiVersion: v1, kind: List, items: [
  {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: company}, spec: {
    matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
    validations: [{expression: "!object.spec.containers.exists(c, c.image.startsWith('vllm/'))", message: "use the mirror of the company"}]}},
  {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: company}, spec: {policyName: company, validationActions: [Deny]}}]}
END
		pulumi config set-all --path --plaintext llm.enabled=true --plaintext llm.model=/models/tiny --plaintext llm.adapters.lost=runs/lost/model
		pulumi up --yes --skip-preview`)
	fails("5s", `time is up:\n  llm: its pod is refused: .*'company'.*use the mirror of the company\n`)

	u.sh(t, shell+"kubectl delete validatingadmissionpolicybinding company; kubectl rollout status deployment/llm --timeout=4m")
	fails("10s", `\n  llm: adapter lost is not served: there is no such folder`)

	u.sh(t, shell+submit("tuned", `baseModel: tiny, dataSetName: my-dataset, parameters: {maxSteps: "2"}, serveAs: tuned`)+`pulumi config rm --path llm.adapters
		pulumi up --yes --skip-preview; kubectl wait mt/tuned --for=condition=Served --timeout=5m`)
	assert.Contains(t, u.sh(t, shell+"make verify TIMEOUT=2m"), "llm: /models/tiny answers, as do its adapters: tuned\n")
}

// The LLM and one run fill the old pool, another run waits for it, and a third was suspended by its owner.
func (u user) changeGPU(t *testing.T) {
	u.sh(t, shell+submit("long", `baseModel: tiny, dataSetName: my-dataset, retries: 0, parameters: {maxSteps: "100000", batchSize: "2"}`)+
		"kubectl wait mt/long --for=condition=Running --timeout=5m\n"+
		submit("waits, namespace: research", `command: [sleep, "1"]`)+
		submit("rests", `dataSetName: my-dataset, suspend: true`)+`
		kubectl wait mt/long --for=jsonpath={.status.progress} --timeout=5m
		kubectl wait mt/waits -n research --for=jsonpath={.status.reason}=WaitingForPool`)
	before := u.statusOf(t, "long")

	_, section, _ := strings.Cut(u.read(t, "docs/administrators/operating.md"), "## Changing the GPU")
	section, _, _ = strings.Cut(section, "\n## ")
	u.withoutLoss(t, appKey+" tuned", "export PULUMI_SKIP_CONFIRMATIONS=true\n"+commandsOf(section))

	assert.Equal(t, "a100 system", strings.Join(strings.Fields(u.sh(t, shell+`kubectl get nodes -o 'jsonpath={range .items[*]}{.metadata.labels.myorg\.example\.com/pool}{"\n"}{end}' | sort -u`)), " "))
	assert.NotContains(t, u.sh(t, shell+"pulumi stack --show-urns"), "NodePool::gpu")
	assert.Equal(t, "a100 Suspended", u.sh(t, shell+"kubectl get mt rests -o 'jsonpath={.spec.pool} {.status.state}'"))
	u.sh(t, shell+`timeout 5m sh -c 'until kubectl logs job/$(kubectl get mt long -ojsonpath={.status.job}) 2>/dev/null | grep -q "\"step\": *[1-9]"; do sleep 0.5; done'`)
	after := u.statusOf(t, "long")
	assert.Equal(t, []any{"a100", 2, 0}, []any{after.Text("pool"), after.Int("attempts"), after.Int("retriesUsed")})
	assert.Greater(t, after.Int("gpuSeconds"), before.Int("gpuSeconds"))
	first := regexp.MustCompile(`"step": *([1-9]\d*)`).FindStringSubmatch(u.sh(t, shell+"kubectl logs job/"+after.Text("job")))
	step, _ := strconv.Atoi(first[1])
	was, _ := strconv.Atoi(strings.Split(before.Text("progress"), "/")[0])
	assert.Greater(t, step, was, "the run must go on from where it was")
	u.sh(t, shell+"kubectl delete mt long\n"+submit("new", `command: [sleep, "1"]`)+
		"kubectl wait mt/waits -n research --for=condition=Succeeded --timeout=3m; kubectl wait mt/new --for=condition=Succeeded --timeout=3m")
}

// commandsOf joins a page's shell blocks.
func commandsOf(page string) (script string) {
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(page, -1) {
		script += block[1]
	}
	return script
}
