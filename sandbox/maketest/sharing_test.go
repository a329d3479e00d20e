//go:build e2e

package maketest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The pool has three GPUs, and the LLM has one of them.
func (u user) borrowerResumes(t *testing.T) {
	u.makeTinyModel(t, "quick", "")
	u.sh(t, shell+"pulumi config set-all --path --plaintext maxNodes=3 --plaintext teams.owner.gpuGuarantee=2\npulumi up --yes --skip-preview\n"+
		submit("borrower", `baseModel: quick, dataSetName: my-dataset, retries: 0, parameters: {maxSteps: "400", batchSize: "2"}`)+
		`timeout 5m sh -c 'until kubectl logs job/$(kubectl get mt borrower -ojsonpath={.status.job}) 2>/dev/null | grep -q "\"step\": *[1-9]"; do sleep 0.2; done'
		`+submit("owners, namespace: owner", `dataSetName: my-dataset, nodes: 2, command: [sleep, "5"]`)+`
		kubectl wait mt/borrower --for=jsonpath={.status.reason}=Reclaimed --timeout=1m
		kubectl wait mt/owners -n owner --for=condition=Succeeded --timeout=3m
		kubectl wait mt/borrower --for=condition=Succeeded --timeout=5m`)

	status := u.statusOf(t, "borrower")
	assert.Equal(t, "2 0 400/400", fmt.Sprint(status.Int("attempts"), status.Int("retriesUsed"), " ", status.Text("progress")))
	// No checkpoint was due, so the one that it went on from was saved as it gave way.
	resumedFrom := u.resultOf(t, "borrower", "metrics.json").Int("resumedFromStep")
	assert.Positive(t, resumedFrom)
	assert.Less(t, resumedFrom, 400)
	u.sh(t, shell+"pulumi config set --path teams.owner.gpuGuarantee 0\npulumi up --yes --skip-preview")
}
