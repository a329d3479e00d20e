//go:build e2e

package tuningtest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"
)

func testdata(name string) string { return filepath.Join(checkout, "api/v1/testdata", name) }

func worldWithoutOperator(t *testing.T) *world {
	t.Parallel()
	return worldOn(t, borrowPlane(t), size{automatic: true})
}

func TestMinimalRunGetsDefaultsAndAStateAtOnce(t *testing.T) {
	w := worldWithoutOperator(t)
	w.kubectl("", "apply", "-f", testdata("modeltuning-minimal.yaml"))
	r, err := w.get("example-model-tuning")
	require.NoError(t, err)
	assert.Equal(t, object{
		"modelType": "transformer", "dataSetName": "my-dataset", "parameters": object{"learningRate": "0.01", "numberOfEpochs": "10"},
		"baseModel": "Qwen/Qwen3-0.6B", "method": "lora", "objective": "sft", "gpus": 1.0, "nodes": 1.0, "pool": "gpu", "retries": 2.0,
	}, r.Spec)
	assert.Equal(t, "Pending", r.Status.State)
}

func TestBadSpecsAreRefusedWithTheCause(t *testing.T) {
	w := worldWithoutOperator(t)
	for cause, spec := range map[string]object{
		"spec.dataSetName: Required value":                 {"dataSetName": nil},
		"spec.dataSetName in body should be at least 1":    {"dataSetName": ""},
		"set image to bring your own":                      {"modelType": "cnn"},
		`supported values: "lora", "qlora", "full"`:        {"method": "LoRA"},
		`supported values: "sft", "dpo"`:                   {"objective": "ppo"},
		"spec.gpus in body should be greater than or equ":  {"gpus": -1},
		"spec.nodes in body should be greater than or equ": {"nodes": 0},
		"spec.image in body should match":                  {"image": "my image"},
		"learningRate in body must be of type string":      {"parameters": object{"learningRate": 0.01}},
	} {
		assert.ErrorContains(t, w.trySubmit("bad", spec), cause)
	}
}

func TestOnlyTheBuiltInTrainerNeedsADataset(t *testing.T) {
	w := worldWithoutOperator(t)
	w.submit("image", object{"dataSetName": nil, "image": "own"})
	w.submit("command", object{"dataSetName": nil, "command": []string{"own"}})
	assert.ErrorContains(t, w.trySubmit("empty", object{"dataSetName": nil, "command": []string{}}), "name the data")
}

func TestWhatDefinesARunIsImmutable(t *testing.T) {
	w := worldWithoutOperator(t)
	w.submit("bare", nil)
	w.submit("full", object{"image": "a", "command": []string{"a"}, "parameters": object{"seed": "1"}})
	for _, change := range []string{
		`{"dataSetName":"b"}`, `{"baseModel":"b"}`, `{"method":"full"}`, `{"objective":"dpo"}`, `{"gpus":0}`, `{"nodes":2}`,
		`{"modelType":"b"}`, `{"image":"b"}`, `{"command":["b"]}`, `{"parameters":{"seed":"2"}}`,
	} {
		assert.ErrorContains(t, w.edit("bare", change), "is immutable", change)
		assert.ErrorContains(t, w.edit("full", change), "is immutable", change)
	}
	for _, removal := range []string{`{"image":null}`, `{"command":null}`, `{"parameters":null}`} {
		assert.ErrorContains(t, w.edit("full", removal), "is immutable", removal)
	}
	assert.NoError(t, w.edit("full", `{"suspend":true,"retries":0,"activeDeadlineSeconds":5,"ttlSecondsAfterFinished":0}`))
}

func TestOnlyARunThatIsRunningMustKeepItsPool(t *testing.T) {
	w := worldWithoutOperator(t)
	w.submit("run", nil)
	require.NoError(t, w.edit("run", `{"pool":"a"}`))
	for _, state := range []string{"Queued", "Suspended", "Running"} {
		w.kubectl("", "patch", "mt", "run", "--subresource=status", "--type=merge", `--patch={"status":{"state":"`+state+`"}}`)
		if err := w.edit("run", `{"pool":"`+strings.ToLower(state)+`"}`); state == "Running" {
			assert.ErrorContains(t, err, "spec.pool: Invalid value")
			assert.ErrorContains(t, err, "suspend it too")
		} else {
			assert.NoError(t, err)
		}
	}
	assert.NoError(t, w.edit("run", `{"pool":"b","suspend":true}`))
}

// openai-api dates a job's events by the time of that entry.
func TestStatusHasOneOwnerEntryWhichFollowsItsLastWrite(t *testing.T) {
	w := worldWithoutOperator(t)
	w.kubectl("", "apply", "--server-side", "-f", testdata("modeltuning-minimal.yaml"))
	writeProgress := func(progress string) (at, fields string) {
		const entry = `.metadata.managedFields[?(@.subresource=="status")]`
		at, fields, _ = strings.Cut(w.kubectl("", "patch", "mt", "example-model-tuning", "--subresource=status", "--type=merge",
			"-p", `{"status":{"progress":"`+progress+`"}}`, "-o", "jsonpath={"+entry+".time} {"+entry+".fieldsV1}"), " ")
		return at, fields
	}
	first, _ := writeProgress("1/2")
	time.Sleep(time.Second)
	second, fields := writeProgress("2/2")
	assert.Greater(t, second, first)
	assert.JSONEq(t, `{"f:status":{}}`, fields)
	w.kubectl("", "apply", "--server-side", "-f", testdata("modeltuning-minimal.yaml"))
	assert.Equal(t, "2/2", w.kubectl("", "get", "mt", "example-model-tuning", "-o", "jsonpath={.status.progress}"))
}

func TestSavedRunIsStillAcceptedWhole(t *testing.T) {
	w := worldWithoutOperator(t)
	file := testdata("modeltuning-saved.yaml")
	w.kubectl("", "apply", "--server-side", "-f", file)
	output := w.kubectl("", "apply", "--server-side", "--subresource=status", "-oyaml", "-f", file)
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	var saved, stored object
	require.NoError(t, yaml.Unmarshal(text, &saved))
	require.NoError(t, yaml.Unmarshal([]byte(output), &stored))
	for _, part := range []string{"spec", "status"} {
		assert.Subset(t, stored[part], saved[part], "users would lose part of their stored runs' %s", part)
	}
}

func TestParametersThatNoPodCouldCarryAreRefused(t *testing.T) {
	w := worldWithoutOperator(t)
	assert.ErrorContains(t, w.trySubmit("wide", object{"image": "own", "parameters": fullParameters("語")}), "256000 bytes in all")
	assert.ErrorContains(t, w.trySubmit("long", object{"parameters": object{strings.Repeat("k", 300_000): "1"}}), "256000 bytes in all")
	w.submit("plain", object{"image": "own", "parameters": fullParameters("a")})
}

// fullParameters is as many values as a run may have, each of as many of that character as it may have.
func fullParameters(character string) object {
	parameters := object{}
	for i := range 64 {
		parameters[fmt.Sprint("p", i)] = strings.Repeat(character, 2048)
	}
	return parameters
}

func TestOversizedRunFromBeforeTheLimitCanBeEditedAndFails(t *testing.T) {
	w := worldWithoutOperator(t)
	const rules = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/parameters/x-kubernetes-validations"
	spec := object{"image": "own", "gpus": 0, "parameters": fullParameters("語")}
	restore := func() {
		w.kubectl("", "apply", "--server-side", "--force-conflicts", "-f", filepath.Join(checkout, "crds/modeltunings.yaml"))
	}
	defer restore()
	w.kubectl("", "patch", "crd", "modeltunings.myorg.example.com", "--type=json", `--patch=[{"op":"remove","path":"`+rules+`"}]`)
	w.eventually("the run is stored", func() bool { return w.trySubmit("stored", spec) == nil })
	restore()
	w.eventually("the limit is back", func() bool { return apierrors.IsInvalid(w.trySubmit("stored", spec)) })

	require.NoError(t, w.edit("stored", `{"suspend":true}`))
	w.startOperator()
	w.await("stored", "Suspended", "Suspended")
	require.NoError(t, w.edit("stored", `{"suspend":false}`))
	assert.Contains(t, w.await("stored", "Failed", "JobInvalid").Status.Message, "annotations: Too long")
	assert.Empty(t, w.jobs())
}
