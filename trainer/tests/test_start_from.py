"""One run goes on from another, and what a result can be taken out as."""

import json
import math
import shutil
import signal

import pytest
import torch
from huggingface_hub import ModelCard
from peft import AutoPeftModelForCausalLM
from transformers import AutoModelForCausalLM, AutoTokenizer

from ranks import at_step, attempt
from runs import PREFERENCES, REPOSITORY, Run
from trainer.loop.start import DEFAULT_BASE_MODEL

LEARN = {"learningRate": 0.01, "maxSteps": 6}
INPUT = torch.arange(3, 30)[None]


def first_run(tmp_path, tiny, **spec):
    run = Run(tmp_path, tiny, **{"parameters": LEARN | {"loraRank": 4}} | spec)
    assert run.attempt() == 0, run.outcome()
    return run


@pytest.mark.parametrize(
    ("first_method", "method", "base"),
    [
        ("lora", "lora", "base"),
        ("lora", "full", None),
        ("full", "lora", "runs/test-1234/model"),
        ("full", "full", None),
    ],
)
def test_a_run_begins_where_the_other_ended(tmp_path, tiny, first_method, method, base):
    first = first_run(tmp_path, tiny, method=first_method)
    second = first.then(
        startFrom="runs/test-1234/model", baseModel=DEFAULT_BASE_MODEL, method=method, parameters={"maxSteps": 1}
    )
    assert second.attempt() == 0, second.outcome()
    assert second.read("metrics.json")["heldOutLossBefore"] == pytest.approx(first.outcome()["heldOutLoss"], abs=1e-3)
    assert not (second.output / "start").exists()
    if base:
        assert second.outcome()["baseModel"] == base
        AutoPeftModelForCausalLM.from_pretrained(second.output / "model")


def test_dpo_after_lora_keeps_the_adapter_and_measures_against_it_across_a_stop(tmp_path, tiny):
    first = first_run(tmp_path, tiny)
    spec = {"startFrom": "runs/test-1234", "objective": "dpo", "parameters": {"learningRate": 1e-3, "maxSteps": 6}}
    unbroken, run = first.then(PREFERENCES, **spec), first.then(PREFERENCES, **spec)
    assert attempt(run, at_step(3, signal.SIGTERM)) == [143], run.outcome()
    assert run.attempt() == unbroken.attempt() == 0, run.outcome()
    metrics = run.read("metrics.json")
    assert metrics["heldOutLossAfter"] < metrics["heldOutLossBefore"] == pytest.approx(math.log(2), abs=1e-4)
    assert run.read("model/adapter_config.json")["r"] == 4
    assert not any(path.is_dir() for path in (run.output / "model").iterdir())
    torch.testing.assert_close(run.weights(), unbroken.weights(), atol=1e-5, rtol=0)
    torch.testing.assert_close(run.weights(), first.weights(), atol=0.007, rtol=0)


def test_a_run_keeps_the_checkpoint_that_it_started_from_when_the_other_goes_on(tmp_path, tiny):
    first = Run(tmp_path, tiny, parameters=LEARN)
    assert attempt(first, at_step(3, signal.SIGTERM)) == [143]
    unbroken, run = (first.then(startFrom="runs/test-1234", parameters=LEARN) for _ in range(2))
    assert unbroken.attempt() == 0, unbroken.outcome()
    assert attempt(run, at_step(2, signal.SIGKILL)) == [-signal.SIGKILL]
    assert first.attempt() == run.attempt() == 0
    assert run.read("metrics.json")["heldOutLossBefore"] < first.read("metrics.json")["heldOutLossBefore"]
    torch.testing.assert_close(run.weights(), unbroken.weights(), atol=1e-5, rtol=0)


def test_a_start_that_cannot_be_used_is_named(tmp_path, tiny):
    first = first_run(tmp_path, tiny)
    assert "is not on the volume" in first.then(startFrom="runs/other").failure("ModelNotFound")
    assert "holds no result" in first.then(startFrom="./datasets").failure("ModelNotFound")
    message = first.then(startFrom="runs/test-1234", baseModel="Org/Other").failure("BadParameter")
    assert "an adapter of base, but baseModel is Org/Other" in message


def test_the_default_base_model_is_the_crds():
    assert f"default: {DEFAULT_BASE_MODEL}\n" in (REPOSITORY / "crds" / "modeltunings.yaml").read_text()


def test_a_merged_model_answers_as_the_adapter_does_and_each_has_a_card(tmp_path, tiny):
    run = first_run(tmp_path, tiny, name="a\n# b", parameters=LEARN | {"merge": "true"})
    merged = AutoModelForCausalLM.from_pretrained(run.output / "merged")
    adapted = AutoPeftModelForCausalLM.from_pretrained(run.output / "model")
    torch.testing.assert_close(merged(INPUT).logits, adapted(INPUT).logits, atol=1e-4, rtol=0)
    assert not torch.allclose(merged(INPUT).logits, AutoModelForCausalLM.from_pretrained(tiny)(INPUT).logits, atol=0.1)
    assert AutoTokenizer.from_pretrained(run.output / "merged").chat_template
    assert not list((run.output / "merged").glob("adapter*"))
    for folder, library in (("model", "peft"), ("merged", "transformers")):
        card = ModelCard.load(run.output / folder / "README.md")
        facts, figures = (json.loads(block.partition("\n```")[0]) for block in card.text.split("```json")[1:])
        assert card.data.library_name == library
        assert (facts["run"], facts["baseModel"], facts["dataSetName"]) == ("a\n# b", "base", "rows.jsonl")
        assert figures["heldOutLossAfter"] == run.read("metrics.json")["heldOutLossAfter"]


def test_a_pod_that_is_too_small_to_merge_is_refused_before_it_trains(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr("trainer.model.hardware.host_memory_gib", lambda: 2)
    run = Run(tmp_path, tiny, parameters={"merge": "true"})
    assert "merge needs about 3 GiB" in run.failure("BadParameter")
    assert not (run.output / "settings.json").exists()


def test_without_a_dataset_a_run_takes_the_adapter_that_it_is_given(tmp_path, tiny):
    first = first_run(tmp_path, tiny)
    for given in ("runs/test-1234", "runs/test-1234/model"):
        again = first.then(startFrom=given, baseModel=DEFAULT_BASE_MODEL, dataSetName="")
        assert again.attempt() == 0, again.outcome()
        assert (again.outcome()["output"], again.outcome()["baseModel"]) == ("runs/test-1234/model", "base")
        assert not again.output.exists()

    checkpoint = shutil.copytree(first.output / "model", first.volume / "from-elsewhere" / "checkpoint-6")
    kept = first.then(startFrom="from-elsewhere/checkpoint-6", dataSetName="")
    assert kept.attempt() == 0, kept.outcome()
    shutil.rmtree(checkpoint)
    AutoPeftModelForCausalLM.from_pretrained(kept.volume / kept.outcome()["output"])

    assert "is a whole model" in first.then(startFrom="./base", dataSetName="").failure("ModelNotFound")
    assert "is not on the volume" in first.then(startFrom="runs/typo", dataSetName="").failure("ModelNotFound")
