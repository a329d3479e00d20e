"""The kernels that a run uses on each GPU, and the memory that they take. The GPU's description is stood in."""

from collections.abc import Callable
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from typing import Any

import pytest
import torch
from peft import get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, Trainer
from transformers.integrations import sdpa_attention

from other_models import make_mixture, make_multimodal, with_tokenizer
from runs import FEEDBACK, SAMPLE_ROWS, Run
from trainer.loop.tuning import lora_config
from trainer.model.hardware import GIB, Hardware
from trainer.model.lora_layers import adapted_layers
from trainer.objectives.kto import KTO
from trainer.parameters import parse
from trainer.strategies import memory
from trainer.strategies.ddp import DDP

ONE_STEP = {"maxSteps": 1, "maxRows": 4, "batchSize": 4, "heldOutFraction": 0}
DEFAULTS = parse({}, "lora", "sft")


def stand_in_gpu(monkeypatch: pytest.MonkeyPatch, generation: int, precision: str = "fp32") -> None:
    monkeypatch.setattr("trainer.model.hardware.detect", lambda _: Hardware("cpu", precision, 80, generation))
    # A run on an old GPU replaces this function. With this line, it is put back after the test.
    monkeypatch.setattr(sdpa_attention, "use_gqa_in_sdpa", sdpa_attention.use_gqa_in_sdpa)


@pytest.mark.parametrize(("generation", "shares_heads"), [(7, False), (8, True)])
@pytest.mark.parametrize(("objective", "rows"), [("sft", SAMPLE_ROWS), ("kto", FEEDBACK[:1] * 4)])
def test_without_flash_attention_each_head_gets_its_own_keys(
    tmp_path: Path,
    tiny: Path,
    monkeypatch: pytest.MonkeyPatch,
    generation: int,
    shares_heads: bool,
    objective: str,
    rows: list[Any],
) -> None:
    """KTO's rows are equally long here, so that they have no mask, as SFT's never have."""
    attend, shared = torch.nn.functional.scaled_dot_product_attention, set()

    def recording(query: Any, key: Any, *rest: Any, **options: Any) -> Any:
        shared.add(key.shape[1] < query.shape[1])
        return attend(query, key, *rest, **options)

    monkeypatch.setattr("torch.nn.functional.scaled_dot_product_attention", recording)
    stand_in_gpu(monkeypatch, generation)
    run = Run(tmp_path, tiny, rows, objective=objective, parameters=ONE_STEP)
    assert run.attempt() == 0, run.outcome()
    assert shared == {shares_heads}


@pytest.mark.parametrize(
    ("model_type", "generation", "triton", "expected"),
    [
        ("qwen3_5", 9, "3.7.0", False),
        ("qwen3_5_moe", 9, "3.7.0", False),
        ("qwen3_next", 9, "3.4.0", False),
        ("qwen3_5", 9, "3.7.1", True),
        ("qwen3_5", 8, "3.7.0", True),
    ],
)
def test_flas_kernel_is_used_only_where_its_gradients_are_right(
    tmp_path: Path,
    tiny: Path,
    monkeypatch: pytest.MonkeyPatch,
    model_type: str,
    generation: int,
    triton: str,
    expected: bool,
) -> None:
    make = make_mixture if model_type == "qwen3_next" else make_multimodal
    run = Run(tmp_path, make(tmp_path / "model", model_type, tiny), parameters=ONE_STEP)
    family, calls = import_module(f"transformers.models.{model_type}.modeling_{model_type}"), []

    def fla_stand_in(*args: Any, **options: Any) -> Any:
        calls.append(args)
        return family.torch_chunk_gated_delta_rule(*args, **options)

    # This is the name under which transformers imports fla's kernel.
    monkeypatch.setattr(family, "chunk_gated_delta_rule", fla_stand_in)
    monkeypatch.setattr("trainer.model.kernels.is_flash_linear_attention_available", lambda: True)
    monkeypatch.setattr("trainer.model.kernels.version", {"triton": triton}.get)
    stand_in_gpu(monkeypatch, generation)
    assert run.attempt() == 0, run.outcome()
    assert bool(calls) == expected


def peak_bytes(action: Callable[[], Any]) -> int:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        action()
    changes = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(changes, key=lambda event: event.start_ns())))


def test_ktos_estimate_is_what_a_step_takes(tmp_path: Path, tiny: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """The model is almost all vocabulary, so that the logits are all that counts."""
    config = AutoConfig.from_pretrained(tiny, vocab_size=30_000, hidden_size=8, intermediate_size=8)
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / "model")
    step, measured = Trainer.training_step, []

    def measuring(trainer: Any, model: Any, batch: dict[str, Any], *rest: Any) -> Any:
        peak = peak_bytes(lambda: step(trainer, model, batch, *rest))
        measured.append((peak, batch["input_ids"].numel()))
        return torch.zeros(())

    monkeypatch.setattr(Trainer, "training_step", measuring)
    stand_in_gpu(monkeypatch, 8, "bf16")
    run = Run(tmp_path, with_tokenizer(tmp_path / "model", tiny), FEEDBACK, objective="kto", parameters=ONE_STEP)
    assert run.attempt() == 0, run.outcome()
    [(peak, tokens)] = measured
    assert KTO().loss_bytes(tokens * KTO.sequences_per_example, 30_000, 8) == pytest.approx(peak, rel=0.05)


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "olmoe", "intermediate_size": 64, "num_experts": 8},
        {"model_type": "llama4_text", "intermediate_size": 128, "intermediate_size_mlp": 128, "head_dim": 64},
        {"model_type": "gpt_oss", "intermediate_size": 64, "num_local_experts": 4, "layer_types": ["full_attention"]},
        {"model_type": "qwen3_5_text", "intermediate_size": 128, "layer_types": ["linear_attention"]}
        | {"linear_num_key_heads": 2, "linear_num_value_heads": 2},
    ],
    ids=lambda config: config["model_type"],
)
def test_the_estimate_covers_experts_and_other_kinds_of_attention(tmp_path: Path, config: dict[str, Any]) -> None:
    sizes = {"hidden_size": 128, "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2}
    full, length, kept = AutoConfig.for_model(**sizes | config, vocab_size=64, pad_token_id=0), 1024, {}
    shape = memory.ModelShape(full, Run(tmp_path, None).settings, DEFAULTS, length, length)
    model = AutoModelForCausalLM.from_config(full, dtype=torch.bfloat16)
    model = get_peft_model(model, lora_config(DEFAULTS, adapted_layers(model, DEFAULTS)))

    def keep(tensor: Any) -> Any:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        model.get_base_model().model(torch.ones(1, length, dtype=torch.long), use_cache=False)
    way, hardware = memory.Way(DDP(), "lora", 1), Hardware("cpu", "bf16", 80)
    estimate = GIB * (shape.gib(way, 1, length, False, hardware) - shape.gib(way, 0, length, False, hardware))
    assert 0.5 * estimate < sum(kept.values()) < estimate / memory.USABLE_SHARE
