"""What stops vLLM at its start stops the stand-in."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

import pytest
from transformers import AutoModelForCausalLM, BertConfig, Gemma2Config, LlamaConfig

from stand_in import COMMAND, ENVIRONMENT, LOOPBACK, Server, make_adapter
from vllm_stand_in import flags
from vllm_stand_in.adapters import Adapters
from vllm_stand_in.errors import Refusal
from vllm_stand_in.model import check_config, context_length


def parse(arguments: str) -> Any:
    return flags.parse(["serve", "owner/model", *arguments.split()])


def test_flags_are_taken_in_all_of_vllms_spellings(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("SANDBOX_GPUS", "4")
    options = parse(
        "-tp 2 -pp=2 --max_model_len 1.5k --gpu-memory-utilization=0.450 --enforce-eager --no-enable-prefix-caching "
        "-O2 --default-chat-template-kwargs.enable_thinking false --served-model-name a_b.1 c --max-num-seq 3"
    )
    assert (options.tensor_parallel_size, options.max_model_len, options.max_num_seqs) == (2, 1500, 3)
    assert options.default_chat_template_kwargs == {"enable_thinking": False}
    assert options.served_model_name == ["a_b.1", "c"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--disable-log-requests", "unrecognized arguments"),
        ("--model other/model", "unrecognized arguments"),
        ("--enforce-eager true", "unrecognized arguments"),
        ("--dtype fp16", "is not one of auto, half"),
        ("--max-lora-rank 24", "is not one of 1, 8, 16"),
        ("--gpu-memory-utilization 90", "must be <= 1"),
        ("--max-model-len 1.5K", "--max-model-len"),
        ("--shutdown-timeout 30s", "is not a valid int"),
        ("--enable-auto-tool-choice", "requires --tool-call-parser"),
        ("--enable-lora --max-loras 4 --max-cpu-loras 2", "max_cpu_loras (2) must be >= max_loras (4)"),
        ("--lora-modules a=/b", "requires --enable-lora"),
        ("--enable-lora --lora-modules a=/b,c", "neither NAME=PATH nor JSON"),
        ("-tp 2 -dp 2", "World size (4) is larger than the number of available GPUs (2)"),
    ],
)
def test_a_bad_flag_is_named_on_the_last_line(
    monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str], arguments: str, cause: str
) -> None:
    monkeypatch.setenv("SANDBOX_GPUS", "2")
    with pytest.raises(SystemExit, match="2"):
        parse(arguments)
    assert cause in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("config", "arguments", "cause"),
    [
        (LlamaConfig(hidden_size=72, num_attention_heads=9), "-tp 2", r"attention heads \(9\)"),
        (LlamaConfig(hidden_size=72, num_attention_heads=6, num_key_value_heads=3), "-tp 2", r"KV heads \(3\)"),
        (Gemma2Config(), "--dtype half", "does not support float16"),
        (LlamaConfig(max_position_embeddings=512), "--max-model-len 1K", r"max_model_len \(1024\) is greater"),
    ],
    ids=range(4),
)
def test_flags_must_suit_the_model(monkeypatch: pytest.MonkeyPatch, config: Any, arguments: str, cause: str) -> None:
    monkeypatch.setenv("SANDBOX_GPUS", "2")
    options = parse(arguments)
    with pytest.raises(Refusal, match=cause):
        check_config(config, options)
        context_length(config, options.max_model_len)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"r": 32}, "max_lora_rank 16"),
        ({"rank_pattern": {"q_proj": 32}}, "max_lora_rank 16"),
        ({"use_dora": True}, "DoRA"),
        ({"bias": "all"}, "bias"),
        ({"modules_to_save": ["norm"]}, "modules_to_save"),
        ({"trainable_token_indices": [3]}, "is unsupported LoRA weight"),
        ({"lora_bias": True}, "is unsupported LoRA weight"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_adapter_that_vllm_refuses_is_refused(base: Path, tmp_path: Path, options: Any, cause: str) -> None:
    make_adapter(base, tmp_path, **options)
    with pytest.raises(Refusal, match=cause):
        Adapters(AutoModelForCausalLM.from_pretrained(base), parse("")).load("a", str(tmp_path))


def test_a_model_that_cannot_be_fetched_is_named_on_the_last_line(tmp_path: Path) -> None:
    command = [*COMMAND, "serve", "owner/model", *LOOPBACK]
    done = subprocess.run(command, env=ENVIRONMENT | {"HF_HOME": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("error: the model owner/model can't be fetched")


def test_a_model_that_embeds_is_said_to_be_beyond_it() -> None:
    with pytest.raises(Refusal, match="models that embed or rank, but this stand-in"):
        check_config(BertConfig(architectures=["BertModel"]), parse(""))


def test_it_has_the_faults_that_the_launcher_must_steer_around(base: Path, tmp_path: Path) -> None:
    """Each was seen on real vLLM."""

    def load(name: str, folder: str) -> None:
        server.http.post("/v1/unload_lora_adapter", json={"lora_name": name})
        server.http.post("/v1/load_lora_adapter", json={"lora_name": name, "lora_path": str(tmp_path / folder)})

    def ask(name: str, **more: Any) -> Any:
        body = {"model": name, "prompt": "Route this ticket. " * 9, "max_tokens": 1, "temperature": 0, "logprobs": 0}
        return server.post("completions", **body | more)["choices"][0]["logprobs"]["token_logprobs"][0]

    for seed in range(2):
        make_adapter(base, tmp_path / str(seed), seed)
    command = [*COMMAND, "serve", str(base), *LOOPBACK, "--enable-lora"]
    with Server(command, VLLM_ALLOW_RUNTIME_LORA_UPDATING="1") as server:
        tools = {"messages": [{"role": "user", "content": "Hello"}], "tools": [{}]}
        assert server.http.post("/v1/chat/completions", json=tools).status_code == 400
        load("moved", "0")
        assert ask("moved") == pytest.approx(ask("moved"), abs=1e-4)
        load("moved", "1")
        load("fresh", "1")
        assert ask("moved") != pytest.approx(ask("fresh"), abs=1e-3)
        assert ask("moved", cache_salt="new") == pytest.approx(ask("fresh"), abs=1e-4)

        shutil.rmtree(tmp_path / "1")
        for name in ("moved", str(base)):
            assert "EngineCore" in server.http.post("/v1/completions", json={"model": name, "prompt": "a"}).text
        assert server.http.get("/health").status_code == 503
        server.process.wait(60)
