//go:build e2e

package maketest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/sandbox/cloud"
)

// resultOf reads a JSON file in the folder of a run that has succeeded.
func (u user) resultOf(t *testing.T, run, file string) (document cloud.Props) {
	data, err := os.ReadFile(filepath.Join(u.bucket(t), u.statusOf(t, run).Text("output"), "..", file))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &document))
	return document
}

// The examples are applied together, so most of them first wait for the quota.
func (u user) examplesSucceed(t *testing.T) {
	u.sh(t, shell+fmt.Sprintf(`mkdir -p %[1]q/offline
		kubectl create secret generic wandb --from-literal=WANDB_MODE=offline --from-literal=WANDB_DIR=/models/offline --from-literal=WANDB_ERROR_REPORTING=false
		for file in examples/runs/*.yaml; do [ $file = examples/runs/large-model.yaml ] || kubectl apply -f $file; done
		kubectl apply --dry-run=server -f examples/runs/large-model.yaml
		kubectl patch --local -f examples/runs/large-model.yaml --type=merge -o yaml \
		  -p '{"spec": {"baseModel": "tiny", "pool": "gpu", "gpus": 1, "nodes": 2, "parameters": {"sharding": "fsdp", "maxSteps": "4"}}}' | kubectl apply -f -
		kubectl wait mt/then-dpo --for=jsonpath={.status.reason}=WaitingForRun
		kubectl wait mt --all --for=condition=Finished --timeout=20m`, u.bucket(t)))
	t.Log(u.sh(t, shell+"kubectl get mt"))
	for _, run := range strings.Fields("own-data large-model rewards feedback first-sft then-dpo rate-low rate-high tracker") {
		status := u.statusOf(t, run)
		require.Equal(t, "Succeeded", status.Text("state"), "%s: %s", run, status.Text("message"))
		assert.Equal(t, 1, status.Int("attempts"), run)
	}

	assert.Contains(t, u.statusOf(t, "own-data").Text("message"), "1 empty row(s) are skipped")
	assert.Equal(t, "fsdp", u.resultOf(t, "large-model", "settings.json").Text("used.sharding"))
	assert.Regexp(t, `^\d\.\d{4}$`, u.statusOf(t, "rewards").Text("reward"))
	// KTO's loss starts at a half. The held-out row's kind is left with three rows against four, so it weighs 4/3.
	assert.Contains(t, u.statusOf(t, "feedback").Text("message"), "held-out loss went from 0.6667 to ")
	assert.Equal(t, smolLM, u.statusOf(t, "then-dpo").Text("baseModel"))
	assert.Equal(t, u.statusOf(t, "first-sft").Text("output"), u.resultOf(t, "then-dpo", "settings.json").Text("startFrom"))
	assert.Equal(t, "llama", u.resultOf(t, "then-dpo", "merged/config.json").Text("model_type"))
	assert.Equal(t, "rate-high rate-low", u.sh(t, shell+"kubectl get mt -l sweep=rate --sort-by=.status.heldOutLoss -o jsonpath={.items[*].metadata.name}"))
	for pattern, holds := range map[string]string{"runs/rate-low-*/tensorboard/events.*": "held_out/loss", "offline/wandb/offline-run-*/*.wandb": "tickets"} {
		files, _ := filepath.Glob(filepath.Join(u.bucket(t), pattern))
		require.Len(t, files, 1, pattern)
		content, err := os.ReadFile(files[0])
		require.NoError(t, err)
		assert.True(t, strings.Contains(string(content), holds), pattern)
	}
	u.sh(t, shell+`kubectl patch mt then-dpo --type=merge -p '{"spec": {"serveAs": "preferred"}}'
		kubectl wait mt/then-dpo --for=condition=Served --timeout=2m
		kubectl delete --ignore-not-found -f examples/runs`)
}

func (u user) agentKeepsWhatItLearnt(t *testing.T) {
	logs := u.sh(t, shell+rollOut("rl", "pulumi config set --path rl.replicas 2; pulumi up --yes --skip-preview; kubectl rollout restart deployment/rl")+
		`timeout 1m sh -c 'until [ $(kubectl logs -l app.kubernetes.io/name=rl | grep -c "learning is over") = 2 ]; do sleep 0.5; done'
		kubectl logs -l app.kubernetes.io/name=rl --tail=-1`)
	assert.NotContains(t, logs, "step ", "a new pod learnt again")
	assert.Regexp(t, `mean return of (4[789]\d|500)`, logs)
	u.sh(t, shell+"pulumi config rm --path rl.replicas; pulumi up --yes --skip-preview; kubectl rollout status deployment/rl --timeout=3m")
}
