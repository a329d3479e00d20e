package settings_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/internal/stacktest"
)

func sample(fields string) string { return "tuning: {sampleSpec: {" + fields + "}}" }

func TestSampleSpecIsLaidOverTheStacksOwn(t *testing.T) {
	const own = `"modelType": "transformer", "dataSetName": "my-dataset"`
	const usual = `"parameters": {"learningRate": "0.01", "numberOfEpochs": "10"}`
	for fields, want := range map[string]string{
		``: own + "," + usual,
		`baseModel: a/B, parameters: {learningRate: 0.001, maxSteps: 20, chatTemplate: false}`: own + `, "baseModel": "a/B",
			"parameters": {"learningRate": "0.001", "numberOfEpochs": "10", "maxSteps": "20", "chatTemplate": "false"}`,
		`gpus: "0", suspend: "yes", method: QLoRA, retries: 0`: own + "," + usual + `, "gpus": 0, "suspend": true, "method": "qlora", "retries": 0`,
		`modelType: cnn, dataSetName: cats, image: "own:1", command: [" a ", 7], parameters: {Free: " x "}`: `"modelType": "cnn",
			"dataSetName": "cats", "image": "own:1", "command": [" a ", "7"], "parameters": {"learningRate": "0.01", "numberOfEpochs": "10", "Free": " x "}`,
	} {
		spec, err := json.Marshal(stacktest.Plan(t, sample(fields)).Tuning.SampleSpec)
		require.NoError(t, err)
		assert.JSONEq(t, "{"+want+"}", string(spec))
	}
}

func TestBadSampleIsRefusedAtPreview(t *testing.T) {
	for fields, says := range map[string]string{
		`basemodel: a/B`:      "basemodel: is not a known key; did you mean baseModel?",
		`method: lorra`:       `method: "lorra" is not known; use lora, qlora or full`,
		`gpus: 2`:             "gpus: 2 is more than the 1 that a pod can get",
		`nodes: 3`:            "nodes: 3 is more than pool gpu has room for",
		`pool: train`:         `pool: "train" is not a GPU pool`,
		`modelType: cnn`:      "set tuning.sampleSpec.image",
		`image: a b`:          "is not an image",
		`parameters: {a: []}`: "parameters.a: is a list",

		`parameters: {learningRate: "0,01"}`: `parameters.learningRate: "0,01" is not a number from`,
		`parameters: {loraRank: 9999}`:       `parameters.loraRank: "9999" is not a whole number from 1 to 512`,
		`parameters: {epochs: 2}`:            "did you mean numberOfEpochs?",
		`dataSetName: ../../etc`:             `dataSetName: "../../etc" leaves the volume`,
		`baseModel: /opt/model`:              `baseModel: "/opt/model" leaves the volume`,

		"baseModel: " + strings.Repeat("a", 1025):                        "the limit is 1024",
		"command: [" + strings.Repeat("a, ", 129) + "]":                  "the limit is 128",
		"image: own, parameters: {a: " + strings.Repeat("語", 2049) + "}": "the limit is 2048",
	} {
		problems := problemsOf(t, sample(fields))
		assert.Len(t, problems, 1, problems.Error())
		assert.ErrorContains(t, problems, says)
	}
}

func TestOnlyTheBuiltInTrainersInputIsChecked(t *testing.T) {
	const free = "parameters: {epochs: many}, dataSetName: /data, baseModel: /opt/model"
	for _, config := range []string{
		sample("image: own, " + free), sample("command: [own], " + free), "tuning: {trainerImage: own, sampleSpec: {baseModel: /opt/model}}",
	} {
		assert.Equal(t, "/opt/model", stacktest.Plan(t, config).Tuning.SampleSpec["baseModel"])
	}
	assert.Len(t, problemsOf(t, sample(free)), 3)
}

func TestSampleOnSeveralNodesNeedsAVolumeThatTheyCanShare(t *testing.T) {
	const tuning = "tuning: {operatorImage: own, sampleSpec: {nodes: 2}}"
	assert.ErrorContains(t, problemsOf(t, stacktest.Existing("")+tuning), "can't share a ReadWriteOnce volume")
	assert.Equal(t, 2, stacktest.Plan(t, stacktest.Existing("accessMode: ReadWriteMany")+tuning).Tuning.SampleSpec["nodes"])
}

func TestSampleWarningsFollowItsSpec(t *testing.T) {
	assert.Contains(t, stacktest.Plan(t, sample("nodes: 2")).Warnings[0], "cannot start: it needs 2 GPUs")
	assert.Empty(t, stacktest.Plan(t, "maxNodes: 1\ngpuPod: {enabled: false}\n"+sample("gpus: 0")).Warnings)
	assert.Contains(t, stacktest.Plan(t, "tuning: {sample: false, sampleSpec: {gpus: 1}}").Warnings[0], "has no effect")
}

func TestASampleNumberWithNoDefaultIsRefusedWhenItCannotBeRead(t *testing.T) {
	for _, key := range []string{"retries", "ttlSecondsAfterFinished"} {
		assert.ErrorContains(t, problemsOf(t, "tuning: {sampleSpec: {"+key+": -1}}"), "tuning.sampleSpec."+key+`: "-1" is too small`)
	}
}

func TestSampleSpecTakesVariablesAsAContainerDoes(t *testing.T) {
	const env = `[{"name": "A", "value": " $(B) "}, {"name": "C", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k", "optional": true}}}]`
	spec := stacktest.Plan(t, `tuning: {sampleSpec: {env: `+env+`, envFrom: [{secretRef: {name: s}}]}}`).Tuning.SampleSpec
	written, err := json.Marshal([]any{spec["env"], spec["envFrom"]})
	require.NoError(t, err)
	assert.JSONEq(t, `[`+env+`, [{"secretRef": {"name": "s"}}]]`, string(written))
}
