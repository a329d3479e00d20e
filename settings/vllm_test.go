package settings_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"gke-gpu-platform/internal/stacktest"
	"gke-gpu-platform/settings"
)

func TestServerArgumentsFollowThePoolUnlessTheUserSetsThem(t *testing.T) {
	const model, usual = "Qwen/Qwen3-0.6B ", "--max-model-len=auto --shutdown-timeout=600"
	for config, want := range map[string]string{
		``:                            model + usual,
		`gpuType: t4`:                 model + usual,
		`timeSharing: 3`:              model + "--gpu-memory-utilization=0.300 " + usual,
		"gpuCount: 2\nllm: {gpus: 2}": model + "--tensor-parallel-size=2 " + usual,

		"gpuType: t4\nllm: {image: 'vllm/vllm-openai:v0.8.5'}":  model + "--dtype=half",
		"gpuType: t4\nllm: {image: 'vllm/vllm-openai:v0.10.1'}": "Qwen/Qwen3-0.6B",

		`llm: {args: [--max_model_len, 512]}`:            model + "--shutdown-timeout=600 --max_model_len 512",
		`llm: {args: [--port=8000, --host, 0.0.0.0]}`:    model + usual + " --port=8000 --host 0.0.0.0",
		`llm: {args: ['--hf-overrides={"a": -1}']}`:      model + usual + ` --hf-overrides={"a": -1}`,
		`llm: {model: runs/a-1/model, image: "vllm:v1"}`: "/models/runs/a-1/model --served-model-name=runs/a-1/model",
		`llm: {model: mine/, image: "vllm:v1"}`:          "/models/mine --served-model-name=mine/",
		`llm: {model: runs/a/, image: "vllm:v1"}`:        "/models/runs/a --served-model-name=runs/a/",
	} {
		assert.Equal(t, want, strings.Join(stacktest.Plan(t, config).Models[0].Args, " "), config)
	}
}

func TestParallelSizesMultiplyToTheGPUs(t *testing.T) {
	for args, added := range map[string]string{
		`--pipeline-parallel-size=4`:     "",
		`--pipeline_parallel_size, 2`:    "--tensor-parallel-size=2",
		`-dp, 2`:                         "--tensor-parallel-size=2",
		`-dp=2, -pp=2`:                   "",
		`-pcp, 2`:                        "--tensor-parallel-size=2",
		`-tp, 4`:                         "",
		`--tensor-parallel, 2, -pp, 2`:   "",
		`-pp=8, -pp=2`:                   "--tensor-parallel-size=2",
		`--data-parallel-size=8, -dpl=2`: "--tensor-parallel-size=2",
		`--decode-context-parallel-size=2, --enforce-eager`: "--tensor-parallel-size=4",
	} {
		plan := stacktest.Plan(t, "gpuCount: 4\nllm: {gpus: 4, image: own, args: ["+args+"]}")
		want := append(strings.Fields("Qwen/Qwen3-0.6B "+added), strings.Split(args, ", ")...)
		assert.Equal(t, want, plan.Models[0].Args)
		assert.Empty(t, plan.Warnings, args)
	}
}

func TestGPUsThatVLLMMayNotUseGiveAWarning(t *testing.T) {
	for llm, says := range map[string]string{
		`gpus: 3`:                 "unless 3 divides the model's attention heads",
		`gpus: 6, args: [-pp, 2]`: "--pipeline-parallel-size=6",
		`gpus: 4, args: [-tp, 2]`: "leaves 2 of the 4 in llm.gpus idle",
	} {
		assert.Contains(t, strings.Join(stacktest.Plan(t, "gpuCount: 8\nllm: {"+llm+"}").Warnings, "\n"), says)
	}
	assert.Empty(t, stacktest.Plan(t, "gpuCount: 8\nllm: {gpus: 3, args: [-pp, 3]}").Warnings)
}

func TestArgumentsThatWouldKeepTheServerDownAreRefused(t *testing.T) {
	for args, says := range map[string]string{
		`--port=8080`:                         "port 8000",
		`--port, 8080`:                        `--port "8080"`,
		`--host=127.0.0.1`:                    "never be ready",
		`--host, localhost`:                   "never be ready",
		`--uds=/tmp/socket`:                   "never be ready",
		`--ssl_certfile, /models/a.pem`:       "plain HTTP",
		`--model=other/model`:                 `set llm.model to "other/model"`,
		`--tensor-parallel-size=8`:            "needs 8 GPUs, but llm.gpus is 4",
		`-tp, 4, -dp, 2`:                      `"--tensor-parallel-size=4 × --data-parallel-size=2" needs 8 GPUs`,
		`--pipeline-parallel-size=3`:          "does not divide llm.gpus",
		`-tp, two`:                            `not "two"`,
		`-pp=0`:                               "from 1 to",
		`--shutdown-timeout=1m`:               `not "1m"`,
		`"--max-model-len 4096"`:              `write "--max-model-len=4096"`,
		`"--max-model-len 4096 --seed 1"`:     "each flag an item of its own",
		`"--seed=1 --enforce-eager"`:          "each flag an item of its own",
		`"--enforce-eager --disable-sliding"`: "each flag an item of its own",
		`" --enforce-eager"`:                  "spaces included",
	} {
		problems := problemsOf(t, "gpuCount: 4\nllm: {gpus: 4, args: ["+args+"]}")
		require.Len(t, problems, 1, args)
		assert.Regexp(t, `^llm\.args\[\d\]$`, problems[0].Key)
		assert.Contains(t, problems[0].Message, says)
	}
}

func TestShutdownSecondsAreThoseThatTheServerIsGiven(t *testing.T) {
	for llm, seconds := range map[string]int{
		``: 600, `args: [--shutdown_timeout, 300]`: 300, `args: [--shutdown-timeout=0]`: 0,
		`image: own`: 0, `image: own, args: [--shutdown-timeout=5]`: 5,
	} {
		assert.Equal(t, seconds, stacktest.Plan(t, "llm: {"+llm+"}").Models[0].ShutdownSeconds, llm)
	}
	assert.Equal(t, 60, stacktest.Plan(t, "gateway: {enabled: false}").Models[0].ShutdownSeconds)
}

func TestWithTheDefaultImageThePreviewRefusesWhatVLLMWouldExitAt(t *testing.T) {
	for args, says := range map[string]string{
		`serve, Qwen/Qwen3-0.6B, --dtype=auto`:                  `"serve" follows no flag`,
		`--disable-log-requests`:                                `has no flag "--disable-log-requests"`,
		`--lora-modules, tables=/models/runs/a/model`:           "as llm.adapters.NAME",
		`--lora-modules, '["tables=/models/runs/a/model"]'`:     "as llm.adapters.NAME",
		`--no-enable-lora, --lora-modules, tables=owner/tables`: "without --enable-lora",
	} {
		for _, image := range []string{settings.DefaultLLMImage, "example.com/mirror/vllm-openai:v0.30.0"} {
			problems := problemsOf(t, "llm: {image: '"+image+"', args: ["+args+"]}")
			require.Len(t, problems, 1, args)
			assert.Contains(t, problems[0].Message, says)
		}
		assert.Empty(t, stacktest.Plan(t, "llm: {image: 'vllm/vllm-openai:v0.9.2', args: ["+args+"]}").Warnings, "an older vLLM has other flags")
	}
}

func TestACopyOfVLLMThatItsNameDoesNotShowGivesAWarning(t *testing.T) {
	warnings := stacktest.Plan(t, "llm: {image: 'example.com/vllm-openai:prod'}").Warnings
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "end its name in vllm-openai:v0.30.0")
}
