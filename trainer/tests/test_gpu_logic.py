"""The decisions that depend on the GPU, made on CPU with the card's description stood in."""

import json
import re
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoConfig

from runs import Run, rows_of
from trainer.loop.start import Start
from trainer.loop.tuning import build_trainer, training_options
from trainer.model.base_model import load_config
from trainer.model.hardware import GIB, Hardware, detect
from trainer.parameters import parse
from trainer.report import Failure
from trainer.settings import Settings
from trainer.strategies import fit, memory
from trainer.strategies.ddp import DDP
from trainer.train import make_plan

LLAMA = {"model_type": "llama", "vocab_size": 128256, "num_key_value_heads": 8, "num_attention_heads": 32}
LLAMA_8B = LLAMA | {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32}
LLAMA_70B = LLAMA | {"hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80}
QWEN3_SMALLEST = {"model_type": "qwen3", "hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 28}
QWEN3_SMALLEST |= {"num_attention_heads": 16, "num_key_value_heads": 8, "tie_word_embeddings": True}
DEFAULTS = parse({}, "lora", "sft")
FAST = memory.BatchSplit(1, gradient_checkpointing=False)


def shape_of(config, settings, parameters=DEFAULTS, length=2048):
    return memory.ModelShape(AutoConfig.for_model(**config), settings, parameters, length, length)


@pytest.mark.parametrize(
    ("config", "method", "gib", "expected"),
    [
        (LLAMA_8B, "full", 24, "What would fit: pool huge, gpus 3 ("),
        (LLAMA_8B, "lora", 16, "What would fit: pool large (19.2 GiB); or method qlora ("),
        (LLAMA_70B, "lora", 24, "What would fit: pool huge, gpus 3 ("),
        (LLAMA_70B, "full", 24, "What would fit: pool huge, gpus 8, nodes 5 ("),
        (LLAMA_70B | {"num_hidden_layers": 200}, "qlora", 24, "or method qlora on a GPU of 1"),
    ],
)
def test_a_model_that_cannot_fit_is_refused_before_its_weights_are_needed(
    tmp_path, tiny, config, method, gib, expected
):
    pools = {"gpu": gib, "huge": 80, "large": 40, "taken": 40}
    limits = {"gpu": {"gpus": 1, "nodes": 1}, "large": {"gpus": 1, "nodes": 1}, "huge": {"gpus": 8, "nodes": 8}}
    run = Run(tmp_path, tiny, method=method, gpus=1, gpuMemoryGiB=gib, poolMemoryGiB=pools, poolLimits=limits)
    (run.volume / "base" / "model.safetensors").unlink()
    (run.volume / "base" / "config.json").write_text(json.dumps(config))
    assert expected in run.failure("ModelTooLarge")


@pytest.mark.parametrize("config", [LLAMA_8B, LLAMA_70B])
@pytest.mark.parametrize("method", ["lora", "full"])
@pytest.mark.parametrize("sharding", ["auto", "none"])
def test_every_shape_that_a_refusal_names_is_accepted(tmp_path, monkeypatch, config, method, sharding):
    pools = {"gpu": 16, "large": 40, "huge": 80}
    limits = {"gpu": {"gpus": 2, "nodes": 1}, "huge": {"gpus": 8, "nodes": 8}}
    settings = Run(tmp_path, None, method=method, gpus=1, nodes=1, poolMemoryGiB=pools, poolLimits=limits).settings
    shape = shape_of(config, settings)
    with pytest.raises(Failure) as refusal:
        fit.choose_way(shape, settings, sharding, 16)
    options = re.findall(r"(?:fit:|; or) ([^;]*) \(", str(refusal.value))
    assert options
    for option in options:
        spec = settings.document | {"sharding": sharding} | dict(change.split() for change in option.split(", "))
        spec |= {name: int(spec[name]) for name in ("gpus", "nodes")}
        ranks, limit = spec["gpus"] * spec["nodes"], limits[spec["pool"]]
        assert spec["gpus"] <= limit["gpus"] and spec["nodes"] <= limit["nodes"]
        monkeypatch.setenv("WORLD_SIZE", str(ranks))
        # A 16 GB T4 gives a program 14.6 GiB, which is the least share of any card.
        fit.choose_way(shape, Settings(spec), spec["sharding"], pools[spec["pool"]] * 14.6 / 16)


@pytest.mark.parametrize(("config", "expected"), [(LLAMA_8B, "none"), (LLAMA_70B, "fsdp")])
def test_on_eight_a100s_a_model_is_sharded_only_if_it_must_be(tmp_path, monkeypatch, config, expected):
    monkeypatch.setenv("WORLD_SIZE", "8")
    settings = Run(tmp_path, None, gpus=8).settings
    shape = shape_of(config, settings)
    way = fit.choose_way(shape, settings, "auto", 79)
    split = memory.choose_split(shape, way, DEFAULTS, Hardware("cuda:0", "bf16", 79))
    assert way.strategy.name == expected
    assert shape.gib(way, 8 // split.passes, 2048, split.gradient_checkpointing) < memory.USABLE_SHARE * 79


def test_kto_of_the_default_model_fits_an_l4_with_rows_of_512_tokens(tmp_path):
    settings = Run(tmp_path, None, objective="kto").settings
    assert fit.choose_way(shape_of(QWEN3_SMALLEST, settings, length=512), settings, "auto", 22).strategy.name == "none"


def test_the_memory_that_is_asked_for_is_rounded_up(tmp_path, monkeypatch):
    settings = Run(tmp_path, None, method="qlora").settings
    monkeypatch.setattr("trainer.strategies.memory.ModelShape.gib", lambda *_: 48.01)
    with pytest.raises(Failure, match=r"needs about 48\.1 GiB.* a GPU of 54 GiB"):
        fit.choose_way(shape_of(LLAMA_8B, settings), settings, "auto", 48)


def test_the_card_decides_where_the_pools_memory_is_unknown(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr("trainer.model.hardware.detect", lambda _: Hardware("cuda:0", "fp16", 14.6))
    run = Run(tmp_path, tiny, gpus=1, gpuMemoryGiB=0)
    (run.volume / "base" / "config.json").write_text(json.dumps(LLAMA_8B))
    assert "(8.0 billion weights)" in run.failure("ModelTooLarge")


@pytest.mark.parametrize(
    ("gib", "longest_row", "given", "split"),
    [
        (80, 128, {}, (1, False)),
        (80, 128, {"gradientCheckpointing": "true"}, (1, True)),
        (141, 2048, {}, (4, False)),
        (40, 2048, {}, (4, True)),
        (24, 2048, {}, (8, True)),
    ],
)
def test_the_fastest_split_that_fits_is_chosen(tmp_path, gib, longest_row, given, split):
    parameters = parse(given, "lora", "sft")
    shape = shape_of(LLAMA_8B, Run(tmp_path, None).settings, parameters, longest_row)
    way = memory.Way(DDP(), "lora", 1)
    assert memory.choose_split(shape, way, parameters, Hardware("cuda:0", "bf16", gib)) == memory.BatchSplit(*split)


@pytest.mark.parametrize(
    ("major", "share", "precision", "gib"), [(7, 0, "fp16", 40), (8, 80, "bf16", 40), (9, 10, "bf16", 10)]
)
def test_precision_and_memory_follow_the_gpu(tmp_path, monkeypatch, major, share, precision, gib):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr(
        "torch.cuda.get_device_properties", lambda _: SimpleNamespace(major=major, total_memory=40 * GIB)
    )
    hardware = detect(Run(tmp_path, None, gpus=2, gpuMemoryGiB=share).settings)
    assert hardware == Hardware("cuda:1", precision, gib, major)
    options = training_options(DEFAULTS, hardware, 8, FAST)
    assert (options["bf16"], options["fp16"], options["use_cpu"]) == (major >= 8, major < 8, False)
    loaded = []
    monkeypatch.setattr("trainer.strategies.ddp.load_weights", lambda _, **options: loaded.append(options))
    for method in ("full", "qlora"):
        DDP().load("model", method, hardware)
    assert loaded[0] == {"dtype": torch.float32, "device_map": {"": "cuda:1"}}
    assert loaded[1]["quantization_config"].bnb_4bit_compute_dtype == hardware.dtype


def trainer_for(run, hardware):
    plan = make_plan(run.settings, DEFAULTS, rows_of(*[{"text": "word " * 30}] * 8), Start(run.settings.model_source()))
    return build_trainer(run.settings, DEFAULTS, plan._replace(hardware=hardware, split=FAST))


@pytest.mark.parametrize("method", ["lora", "qlora", "full"])
def test_with_16_bit_arithmetic_the_trained_weights_stay_in_32_bits(tmp_path, tiny, method):
    trainer = trainer_for(Run(tmp_path, tiny, method=method), Hardware("cpu", "bf16", 80))
    trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    assert losses[-1] < losses[0]
    assert {weight.dtype for weight in trainer.model.parameters() if weight.requires_grad} == {torch.float32}


def test_the_estimate_covers_the_activations_that_pytorch_keeps(tmp_path, tiny):
    run = Run(tmp_path, tiny)
    trainer = trainer_for(run, Hardware("cpu", "fp32", 80))
    kept = {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        trainer.model.get_base_model().model(torch.ones(8, 500, dtype=torch.long), use_cache=False)
    shape = memory.ModelShape(load_config(str(tiny)), run.settings, DEFAULTS, 500, 500)
    estimate = 8 * 500 * shape.layers * shape.layer_bytes_per_token
    assert 0.6 * estimate < sum(kept.values()) < estimate / memory.USABLE_SHARE
    assert shape.counts.adapter == trainer.model.get_nb_trainable_parameters()[0]
