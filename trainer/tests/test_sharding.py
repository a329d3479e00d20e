"""FSDP on two CPU ranks: each holds half of the model, and the result is that of a run that is not sharded."""

import signal

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load, save_file
from torch.distributed.checkpoint import FileSystemReader
from transformers import AutoModelForCausalLM

from ranks import at_step, attempt
from runs import FEEDBACK, PREFERENCES, QUESTIONS, SAMPLE_ROWS, Run
from test_resume import assert_same_end

PARAMETERS = {"learningRate": 0.001, "maxSteps": 5, "batchSize": 4}
SHARDED = PARAMETERS | {"sharding": "fsdp"}


@pytest.mark.parametrize(
    ("method", "objective", "rows"),
    [
        ("lora", "sft", SAMPLE_ROWS),
        ("full", "sft", SAMPLE_ROWS),
        ("full", "dpo", PREFERENCES),
        ("lora", "kto", FEEDBACK),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_sharded_run_that_is_stopped_ends_as_an_unsharded_one(tmp_path, tiny, method, objective, rows):
    spec = {"method": method, "objective": objective}
    plain = Run(tmp_path / "plain", tiny, rows, parameters=PARAMETERS, **spec)
    run = Run(
        tmp_path / "sharded", tiny, rows, parameters=SHARDED | {"gradientCheckpointing": method == "lora"}, **spec
    )
    assert attempt(plain, None, None) == [0, 0], plain.outcome()
    assert attempt(run, None, at_step(3, signal.SIGTERM)) == [143, 143], run.outcome()

    for held in run.weights_held():
        assert held["own"] == pytest.approx(held["all"] / 2, rel=0.01)
    assert all(held["own"] == held["all"] for held in plain.weights_held())
    shards = run.output / "checkpoints" / "checkpoint-3" / "shards"
    saved = FileSystemReader(shards).read_metadata().state_dict_metadata
    assert {len(entry.chunks) for name, entry in saved.items() if name.startswith("model.")} == {2}

    assert attempt(run, None, None) == [0, 0], run.outcome()
    assert run.read("settings.json")["used"]["sharding"] == "fsdp"
    assert_same_end(run, plain, 3, tolerance=2e-4)
    (AutoModelForCausalLM if method == "full" else AutoPeftModelForCausalLM).from_pretrained(run.output / "model")


@pytest.mark.parametrize("method", ["lora", "full"])
def test_one_rank_can_start_from_a_sharded_checkpoint(tmp_path, tiny, method):
    results = []
    for name, parameters in (("plain", PARAMETERS), ("sharded", SHARDED)):
        first = Run(tmp_path / name, tiny, method=method, parameters=parameters)
        assert attempt(first, at_step(3, signal.SIGTERM), None) == [143, 143], first.outcome()
        second = first.then(startFrom="runs/test-1234", parameters={"maxSteps": 1, "learningRate": 1e-9})
        assert second.attempt() == 0, second.outcome()
        results.append(second.weights())
    torch.testing.assert_close(*results, atol=2e-4, rtol=0)


@pytest.mark.parametrize("scale", [1, 2])
def test_all_ranks_agree_on_a_tied_weight_that_the_files_hold_twice(tmp_path, tiny, scale):
    """transformers ties the two only if they are equal, and rank 0 alone reads them."""
    run = Run(tmp_path, tiny, method="full", parameters=SHARDED | {"maxSteps": 2})
    file = run.volume / "base" / "model.safetensors"
    weights = load(file.read_bytes())
    save_file(weights | {"lm_head.weight": scale * weights["model.embed_tokens.weight"]}, file, {"format": "pt"})
    assert attempt(run, None, None) == [0, 0], run.outcome()
    assert ("lm_head.weight" in run.weights()) == (scale != 1)


def test_a_sharded_model_writes_answers_for_grpo(tmp_path, tiny):
    given = {"rewards": "pattern", "grpoPattern": "^ ?[a-m]", "grpoMaxTokens": 6, "grpoGenerations": 4, "batchSize": 2}
    plain = Run(tmp_path / "plain", tiny, QUESTIONS, objective="grpo", parameters=PARAMETERS | given)
    run = Run(tmp_path / "sharded", tiny, QUESTIONS, objective="grpo", parameters=SHARDED | given)
    assert attempt(plain, None, None) == attempt(run, None, None) == [0, 0], run.outcome()
    assert any(weight.any() for name, weight in run.weights().items() if "lora_B" in name)
    torch.testing.assert_close(run.weights(), plain.weights(), atol=2e-4, rtol=0)
