"""Mixtures of experts. test_other_models.py tunes one of each family."""

import json
import shutil
import signal
from pathlib import Path
from typing import Any

import psutil
import pytest
from peft import LoraConfig

import lora_room
from other_models import make_mixture
from ranks import at_step, attempt
from runs import PREFERENCES, SAMPLE_ROWS, Run
from test_resume import assert_same_end
from trainer.loop.supervisor import Supervisor
from trainer.model import experts
from trainer.model.hardware import Hardware
from trainer.report import Failure
from trainer.strategies.fsdp import FSDP

PARAMETERS = {"learningRate": 0.01, "maxSteps": 3, "batchSize": 2, "maxRows": 10}
QWEN3_30B = {"model_type": "qwen3_moe", "hidden_size": 2048, "num_hidden_layers": 48, "head_dim": 128}
QWEN3_30B |= {"num_experts": 128, "moe_intermediate_size": 768, "dtype": "bfloat16"}


@pytest.fixture(scope="module")
def mixture(tmp_path_factory: pytest.TempPathFactory, tiny: Path) -> Path:
    return make_mixture(tmp_path_factory.mktemp("mixture"), "qwen3_moe", tiny)


def stop_after_one_step(run: Run, monkeypatch: pytest.MonkeyPatch) -> None:
    def signalled(*args: Any, **parts: Any) -> None:
        begin(*args, **parts)
        signal.raise_signal(signal.SIGTERM)

    begin = Supervisor.on_step_begin
    with monkeypatch.context() as stopping:
        stopping.setattr(Supervisor, "on_step_begin", signalled)
        assert run.attempt() == 143, run.outcome()


def layers_of(run: Run) -> set[str]:
    return {name.partition(".lora_")[0].rpartition(".")[2] for name in run.weights()}


def test_the_trainer_adapts_the_layers_that_the_server_has_room_for() -> None:
    assert experts.ATTENTION_LAYERS == lora_room.ATTENTION_LAYERS


@pytest.mark.parametrize("method", ["lora", "qlora", "full"])
def test_a_stopped_run_ends_as_an_unbroken_one(
    tmp_path: Path, mixture: Path, monkeypatch: pytest.MonkeyPatch, method: str
) -> None:
    # Without a warm-up, the first step changes the weights.
    spec = {"method": method, "parameters": PARAMETERS | {"warmupRatio": 0}}
    run, unbroken = (Run(tmp_path / name, mixture, **spec) for name in ("run", "unbroken"))
    stop_after_one_step(run, monkeypatch)
    assert run.attempt() == unbroken.attempt() == 0, run.outcome()
    assert_same_end(run, unbroken, 1)
    assert method == "full" or layers_of(run) == {"q_proj", "k_proj", "v_proj", "o_proj"}


@pytest.mark.parametrize(
    ("model_type", "given", "layer"),
    [("qwen2_moe", "all-linear", "shared_expert_gate"), ("glm4_moe", "o_proj,gate_proj,up_proj", "experts")],
)
def test_a_run_of_an_earlier_release_keeps_the_layers_that_it_began_with(
    tmp_path: Path, tiny: Path, monkeypatch: pytest.MonkeyPatch, model_type: str, given: str, layer: str
) -> None:
    """Those releases gave loraTargets to PEFT as it was."""
    model, parameters = make_mixture(tmp_path / "model", model_type, tiny), PARAMETERS | {"loraTargets": given}
    run, unbroken = (Run(tmp_path / name, model, parameters=parameters) for name in ("run", "unbroken"))
    targets = given.split(",") if "," in given else given
    with monkeypatch.context() as earlier:
        earlier.setattr("trainer.model.experts.require_experts_left_alone", lambda *_: None)
        config = {"task_type": "CAUSAL_LM", "r": 16, "lora_alpha": 16, "target_modules": targets}
        earlier.setattr("trainer.loop.tuning.adapter_config", lambda *_: LoraConfig(**config))
        assert unbroken.attempt() == 0, unbroken.outcome()
        stop_after_one_step(run, monkeypatch)
    assert run.attempt() == 0, run.outcome()
    assert layer in layers_of(run)
    assert_same_end(run, unbroken, 1)


@pytest.mark.parametrize("target", ["gate_proj", "down_proj"])
def test_a_name_that_peft_takes_for_the_experts_is_refused_before_the_weights_are_needed(
    tmp_path: Path, tiny: Path, target: str
) -> None:
    model = make_mixture(tmp_path / "model", "glm4_moe", tiny)
    (model / "model.safetensors").unlink()
    run = Run(tmp_path, model, parameters={"loraTargets": f"q_proj,{target}"})
    assert f"{target} can't be adapted" in run.failure("BadParameter")


def test_the_loss_does_not_depend_on_the_passes(tmp_path: Path, mixture: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    runs = [Run(tmp_path / name, mixture, parameters=PARAMETERS) for name in ("one", "two")]
    for run, tokens in zip(runs, (10**6, 1), strict=True):
        monkeypatch.setattr("trainer.strategies.memory.PADDED_CPU_PASS_TOKENS", tokens)
        assert run.attempt() == 0, run.outcome()
    assert [run.read("settings.json")["used"]["passesPerBatch"] for run in runs] == [1, 2]
    assert_same_end(*runs, 0, tolerance=1e-4)


@pytest.mark.parametrize(("method", "objective"), [("lora", "sft"), ("full", "dpo")])
def test_a_sharded_mixture_ends_as_an_unsharded_one(tmp_path: Path, mixture: Path, method: str, objective: str) -> None:
    rows, parameters = PREFERENCES if objective == "dpo" else SAMPLE_ROWS, PARAMETERS | {"learningRate": 0.001}
    spec: dict[str, Any] = {"method": method, "objective": objective}
    plain = Run(tmp_path / "plain", mixture, rows, parameters=parameters, **spec)
    run = Run(tmp_path / "sharded", mixture, rows, parameters=parameters | {"sharding": "fsdp"}, **spec)
    assert attempt(plain, None, None) == [0, 0], plain.outcome()
    assert attempt(run, None, at_step(2, signal.SIGTERM)) == [143, 143], run.outcome()
    assert attempt(run, None, None) == [0, 0], run.outcome()
    assert_same_end(run, plain, 2, tolerance=2e-4)


def test_only_rank_0_copies_the_experts_into_memory(
    tmp_path: Path, tiny: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    def own_mib() -> float:
        memory = psutil.Process().memory_info()
        return float(memory.rss - memory.shared) / 2**20

    # Its experts take 192 MiB, in stacks that are too large for the C library to find room for in freed memory.
    model = make_mixture(tmp_path, "qwen3_moe", tiny, moe_intermediate_size=2**17, num_hidden_layers=1)
    monkeypatch.setattr("torch.distributed.broadcast_object_list", lambda *_, **__: None)
    models, taken = [], []
    for rank in ("0", "1"):
        monkeypatch.setenv("RANK", rank)
        before = own_mib()
        models.append(FSDP().load(str(model), "lora", Hardware("cpu", "fp32", 80)))
        taken.append(own_mib() - before)
    shutil.rmtree(model)
    assert experts.copied_weights(models[0]) * 4 == 192 * 2**20
    assert taken[0] > 150 and taken[1] < 20, taken


@pytest.mark.parametrize(
    ("method", "host_gib", "expected"),
    [("lora", 384, "has no weights"), ("lora", 32, "needs about 57 GiB"), ("full", 192, "needs about 225 GiB")],
)
def test_a_pod_too_small_for_one_copy_is_refused_before_the_weights_are_needed(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, method: str, host_gib: int, expected: str
) -> None:
    (tmp_path / "config.json").write_text(json.dumps(QWEN3_30B))
    monkeypatch.setattr("trainer.model.hardware.host_memory_gib", lambda: host_gib)
    with pytest.raises(Failure, match=expected):
        FSDP().load(str(tmp_path), method, Hardware("cuda:0", "bf16", 22, 8))
