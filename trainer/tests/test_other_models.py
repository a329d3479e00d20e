"""The families that need more than a plain causal model does: multimodal ones, mixtures of experts and Mistral's."""

import signal
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import pytest
import torch
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from peft import PeftModel
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

import launch
from adapter_check import check
from fixed_adapters import servable
from lora_room import room_for
from other_models import MIXTURES, make_mistral, make_mixture, make_multimodal
from ranks import at_step, attempt
from runs import FEEDBACK, PREFERENCES, QUESTIONS, SAMPLE_ROWS, Run
from served_model import read_model
from test_experts import stop_after_one_step
from test_resume import assert_same_end
from trainer.data.dataset import read_named
from trainer.data.splits import hold_out
from trainer.model.encoder import Encoder
from trainer.objectives import sft
from trainer.objectives.examples import encode_rows
from trainer.objectives.objective import NOT_LEARNT
from trainer.parameters import parse

PARAMETERS = {"learningRate": 0.01, "maxSteps": 3, "batchSize": 2, "maxRows": 10}
Maker = Callable[[str], Path]


@pytest.fixture(scope="module")
def family(tmp_path_factory: pytest.TempPathFactory, tiny: Path) -> Maker:
    def make(model_type: str) -> Path:
        maker = make_mixture if model_type in MIXTURES else make_multimodal
        return maker(tmp_path_factory.mktemp(model_type), model_type, tiny)

    return cache(make)


def held_out_loss(run: Run, model: Any) -> float:
    """Returns the loss of the run's one held-out row, computed by the whole model's own forward pass."""
    base, parameters = str(run.volume / "base"), parse(run.settings.parameters, "lora", "sft")
    rows = read_named(run.settings, parameters)
    hold_out(rows, parameters)
    [example] = encode_rows(sft.SFT(), rows, Encoder(base, parameters)).held_out
    with torch.no_grad():
        logits = model(input_ids=torch.tensor([example["input_ids"]])).logits[0]
    return float(torch.nn.functional.cross_entropy(logits[:-1], torch.tensor(example["labels"][1:])))


@pytest.mark.parametrize("model_type", ["qwen3_5", "llama4", "gemma3", "gemma4"])
def test_an_adapter_fits_the_whole_model_that_vllm_builds(tmp_path: Path, family: Maker, model_type: str) -> None:
    run = Run(tmp_path, family(model_type), parameters=PARAMETERS)
    assert run.attempt() == 0, run.outcome()
    whole = AutoModelForImageTextToText.from_pretrained(run.volume / "base")
    adapted = {name.removeprefix("base_model.model.").partition(".lora_")[0] for name in run.weights()}
    assert adapted <= {name for name, _ in whole.named_modules() if "language_model" in name}
    metrics = run.read("metrics.json")
    assert held_out_loss(run, whole) == pytest.approx(metrics["heldOutLossBefore"], abs=1e-4)
    tuned = PeftModel.from_pretrained(whole, run.output / "model")
    assert held_out_loss(run, tuned) == pytest.approx(metrics["heldOutLossAfter"], abs=1e-4)


@pytest.mark.parametrize("method", ["lora", "qlora"])
@pytest.mark.parametrize("model_type", [*MIXTURES, "qwen3_5_moe", "llama4"])
def test_a_mixtures_default_adapter_is_one_that_the_launcher_takes_by_default(
    tmp_path: Path, family: Maker, model_type: str, method: str
) -> None:
    is_text = model_type in MIXTURES
    base = family(model_type)
    run = Run(tmp_path, base, method=method, parameters=PARAMETERS)
    assert run.attempt() == 0, run.outcome()
    assert all(weight.any() for weight in run.weights().values())
    given = launch.read_flags([str(run.volume / "base")])
    room = room_for([], read_model(given), given, later_rank=64)
    assert room.attention_only
    room.admit(check(run.output / "model", read_model(given), room.rank))
    if method == "lora":
        whole = (AutoModelForCausalLM if is_text else AutoModelForImageTextToText).from_pretrained(base)
        tuned = PeftModel.from_pretrained(whole, run.output / "model")
        assert held_out_loss(run, tuned) == pytest.approx(run.read("metrics.json")["heldOutLossAfter"], abs=1e-4)


@pytest.mark.parametrize("model_type", ["qwen3_moe", "llama4"])
@pytest.mark.parametrize(("objective", "rows"), [("dpo", PREFERENCES), ("kto", FEEDBACK), ("grpo", QUESTIONS)])
def test_a_mixture_learns_by_every_objective(
    tmp_path: Path, family: Maker, model_type: str, objective: str, rows: list[Any]
) -> None:
    base = family(model_type)
    rewards = {"rewards": "pattern", "grpoPattern": "^ ?[a-m]", "grpoMaxTokens": 6} if objective == "grpo" else {}
    run = Run(tmp_path, base, rows, objective=objective, parameters=PARAMETERS | rewards)
    assert run.attempt() == 0, run.outcome()
    assert all(weight.any() for weight in run.weights().values())


@pytest.mark.parametrize("model_type", ["qwen3_5", "qwen3_5_moe", "llama4", "gemma3"])
@pytest.mark.parametrize(("method", "folder"), [("full", "model"), ("lora", "merged")])
def test_a_whole_result_has_all_that_its_base_model_has(
    tmp_path: Path, family: Maker, model_type: str, method: str, folder: str
) -> None:
    run = Run(tmp_path, family(model_type), method=method, parameters=PARAMETERS | {"merge": "true"})
    base, result = run.volume / "base", run.output / folder
    (base / "preprocessor_config.json").write_text('{"size": 32}')
    assert run.attempt() == 0, run.outcome()
    before, after = (load_file(path / "model.safetensors") for path in (base, result))
    assert before.keys() == after.keys()
    images = [name for name in before if "vis" in name]
    assert images and all(before[name].equal(after[name]) for name in images)
    assert (result / "preprocessor_config.json").read_text() == '{"size": 32}'
    whole = AutoModelForImageTextToText.from_pretrained(result)
    assert held_out_loss(run, whole) == pytest.approx(run.read("metrics.json")["heldOutLossAfter"], abs=1e-4)


@pytest.mark.parametrize("model_type", ["qwen3_5", "llama4", "gemma3"])
def test_a_stopped_full_tuning_loses_none_of_its_weights(
    tmp_path: Path, family: Maker, monkeypatch: pytest.MonkeyPatch, model_type: str
) -> None:
    spec = {"method": "full", "parameters": PARAMETERS | {"warmupRatio": 0}}
    run, unbroken = (Run(tmp_path / name, family(model_type), **spec) for name in ("run", "unbroken"))
    stop_after_one_step(run, monkeypatch)
    assert run.attempt() == unbroken.attempt() == 0, run.outcome()
    assert_same_end(run, unbroken, 1)


@pytest.mark.parametrize("method", ["lora", "full"])
@pytest.mark.parametrize("model_type", ["qwen3_moe", "qwen3_5_moe", "llama4"])
def test_a_run_can_start_from_a_mixtures_adapter(tmp_path: Path, family: Maker, model_type: str, method: str) -> None:
    base = family(model_type)
    first = Run(tmp_path, base, parameters=PARAMETERS)
    second = first.then(startFrom="runs/test-1234", method=method, parameters=PARAMETERS)
    assert first.attempt() == second.attempt() == 0, second.outcome()
    ended, began = first.read("metrics.json")["heldOutLossAfter"], second.read("metrics.json")["heldOutLossBefore"]
    assert began == pytest.approx(ended, abs=1e-4)


def test_an_adapter_with_the_text_models_names_is_served_as_a_new_one_is(
    tmp_path: Path, family: Maker, monkeypatch: pytest.MonkeyPatch
) -> None:
    """Earlier releases saved their results under those names, and checkpoints still use them."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    new, old = (Run(tmp_path / name, family("qwen3_5"), parameters=PARAMETERS) for name in ("new", "old"))
    assert attempt(new, at_step(2, signal.SIGTERM)) == [143]
    assert new.attempt() == 0
    monkeypatch.setattr("trainer.results.outputs.name_adapter_for_whole_model", lambda *_: None)
    assert old.attempt() == 0
    assert not old.weights().keys() & new.weights().keys()
    given = launch.read_flags([str(old.volume / "base")])
    adapters = servable({"old": str(old.output / "model")}, read_model(given), given, old.volume / "copies")
    served = adapters["old"].folder
    torch.testing.assert_close(load_file(f"{served}/adapter_model.safetensors"), new.weights())


@pytest.mark.parametrize(
    ("model_type", "method", "objective", "extra"),
    [
        ("gemma3", "lora", "sft", {}),
        ("gemma3", "full", "dpo", {"gradientCheckpointing": "true"}),
        ("gemma4", "full", "sft", {}),
        ("qwen3_5", "full", "sft", {"sharding": "fsdp"}),
        ("llama4", "lora", "sft", {"sharding": "fsdp"}),
        ("gemma4", "lora", "sft", {"loraTargets": "q_proj,v_proj", "gradientCheckpointing": "true"}),
    ],
)
def test_two_ranks_do_not_wait_for_gradients_of_the_image_layers(
    tmp_path: Path, family: Maker, model_type: str, method: str, objective: str, extra: dict[str, str]
) -> None:
    rows = PREFERENCES if objective == "dpo" else SAMPLE_ROWS
    run = Run(tmp_path, family(model_type), rows, method=method, objective=objective, parameters=PARAMETERS | extra)
    assert attempt(run, None, None) == [0, 0], run.outcome()
    assert run.read("metrics.json")["heldOutLossAfter"] != run.read("metrics.json")["heldOutLossBefore"]


def test_a_checkpoint_that_adapts_the_image_layers_too_is_resumed(
    tmp_path: Path, family: Maker, monkeypatch: pytest.MonkeyPatch
) -> None:
    """Earlier releases wrote such checkpoints."""
    run, unbroken = (Run(tmp_path / name, family("gemma3"), parameters=PARAMETERS) for name in ("run", "unbroken"))
    with monkeypatch.context() as earlier:
        earlier.setattr("trainer.model.multimodal.non_text_pattern", lambda _: None)
        assert unbroken.attempt() == 0
        earlier.setattr("trainer.loop.supervisor.highest_of_all_ranks", lambda values, _: [1] * len(values))
        assert run.attempt() == 143
    assert any("vision_tower" in name for name in unbroken.weights())
    assert run.attempt() == 0, run.outcome()
    torch.testing.assert_close(run.weights(), unbroken.weights())


@pytest.mark.parametrize("tekken_alone", [False, True])
def test_a_mistral_model_learns_chats_as_its_own_tokenizer_writes_them(tmp_path: Path, tekken_alone: bool) -> None:
    model = make_mistral(tmp_path / "mistral", tekken_alone)
    question, answer = "Route this: I'm out 1234 Euros", "Queue: billing"
    encoder = Encoder(str(model), parse({}, "lora", "sft"))
    [example] = sft.SFT().encode(encoder, {"prompt": question, "completion": answer})

    own = MistralTokenizer.from_file(model / "tekken.json")
    prompt = own.encode_chat_completion(ChatCompletionRequest(messages=[{"role": "user", "content": question}])).tokens
    learnt = own.instruct_tokenizer.tokenizer.encode(answer, bos=False, eos=True)
    assert example == {"input_ids": prompt + learnt, "labels": [NOT_LEARNT] * len(prompt) + learnt}
    if tekken_alone:
        assert encoder.encode_text(answer) == own.instruct_tokenizer.tokenizer.encode(answer, bos=True, eos=True)

    run = Run(tmp_path, model, method="full", parameters=PARAMETERS)
    assert run.attempt() == 0, run.outcome()
    tuned = str(run.output / "model")
    again = Encoder(tuned, parse({}, "lora", "sft"))
    assert list(sft.SFT().encode(again, {"prompt": question, "completion": answer})) == [example]
