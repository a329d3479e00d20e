"""Estimates the memory that a run needs, to refuse a run that can't fit and find the fastest way for one that can."""

import math
from typing import Any, NamedTuple

import torch
from transformers import AutoModelForCausalLM
from transformers.pytorch_utils import Conv1D

from trainer.ddp import DDP
from trainer.hardware import GIB, Hardware
from trainer.multimodal import non_text_names
from trainer.objective import objective_named
from trainer.parameters import Parameters
from trainer.report import Failure
from trainer.settings import Settings
from trainer.strategy import Strategy

# A run on GPUs uses the first of these that fits. A run on CPU always uses the first.
STRATEGIES: list[Strategy] = [DDP()]
RUNTIME_BYTES = GIB
# The estimate is rough and memory gets fragmented, so a faster split is chosen only if it fits in this share.
USABLE_SHARE = 0.8
# Roughly how many tokens one forward and backward pass needs in order to keep the device busy.
CPU_PASS_TOKENS, GPU_PASS_TOKENS = 160, 4096


class BatchSplit(NamedTuple):
    """A batch goes through the model in `passes` equal parts."""

    passes: int
    gradient_checkpointing: bool


class ModelShape:
    """The sizes of the model and its rows, and how it is tuned: everything that the estimate depends on."""

    def __init__(self, config: Any, settings: Settings, parameters: Parameters, lengths: list[int]) -> None:
        # On PyTorch's meta device, a model is built from its config alone and takes no memory.
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(config)
        linear = {
            name: module.weight
            for name, module in model.named_modules()
            if isinstance(module, torch.nn.Linear | Conv1D) and module is not model.get_output_embeddings()
        }
        untuned = non_text_names(model, linear)
        adapted = {name: weight for name, weight in linear.items() if name not in untuned}
        if settings.method != "full" and (targets := parameters.lora_targets()):
            known = sorted({name.rpartition(".")[2] for name in adapted})
            adapted = {name: weight for name, weight in adapted.items() if name.rpartition(".")[2] in targets}
            if unknown := [target for target in targets if target not in known]:
                raise Failure("BadParameter", f"loraTargets: the model has no {unknown[0]}; it has {', '.join(known)}")
        text = config.get_text_config()
        self.weights: int = model.num_parameters()
        self.linear_weights = sum(weight.numel() for weight in linear.values())
        self.adapter_weights = parameters.loraRank * sum(sum(weight.shape) for weight in adapted.values())
        self.layers = text.num_hidden_layers
        self.width = text.hidden_size
        inner_width = max(max(weight.shape) for weight in linear.values())
        self.layer_bytes_per_token = 4 * (12 * self.width + 4 * inner_width)
        self.vocabulary = text.vocab_size
        self.longest_row = max(lengths)
        self.mean_row = sum(lengths) / len(lengths)
        self.method = settings.method
        self.objective = objective_named(settings.objective)
        self.strategy = STRATEGIES[0]

    def gib(self, method: str, tokens: int, gradient_checkpointing: bool = True, frozen_bytes: int = 2) -> float:
        """Estimates what one GPU needs for a pass over `tokens` tokens, padding included."""
        sizes = self.strategy.bytes_per_weight(method, frozen_bytes, self.objective.needs_reference_model)
        counts = self.linear_weights, self.weights - self.linear_weights, self.adapter_weights
        model = sum(size * count for size, count in zip(sizes, counts, strict=True))
        tokens *= self.objective.sequences_per_example
        if gradient_checkpointing:
            activations = tokens * (4 * self.width * self.layers + 2 * self.layer_bytes_per_token)
        else:
            activations = tokens * self.layers * self.layer_bytes_per_token
        loss = self.objective.loss_bytes(tokens, self.vocabulary, self.width)
        return float(RUNTIME_BYTES + model + activations + loss) / GIB


def choose_strategy(shape: ModelShape, settings: Settings, memory_gib: float) -> None:
    """Gives the shape the first strategy in which one row fits, or fails the run with advice on what would fit."""
    for strategy in STRATEGIES:
        shape.strategy = strategy
        if (needed := shape.gib(settings.method, shape.longest_row)) <= memory_gib:
            return
    needed = math.ceil(10 * needed) / 10
    methods = ["full", "lora", "qlora"]
    options = []
    for method in methods[methods.index(settings.method) :]:
        gib = shape.gib(method, shape.longest_row)
        pools = sorted((size, name) for name, size in settings.pool_memory_gib.items() if name != settings.pool)
        if gib <= memory_gib:
            options.append(f"method {method} ({gib:.1f} GiB)")
        elif pool := next((name for size, name in pools if gib <= size), None):
            options.append(f"pool {pool}" + ("" if method == settings.method else f" with method {method}"))
    lengths = [2**power for power in range(20, 7, -1) if 2**power < shape.longest_row]
    if shorter := next((n for n in lengths if shape.gib(settings.method, n) <= memory_gib), None):
        options.append(f"maxLength {shorter} with longRows cut")
    if not options:
        minimum = math.ceil(shape.gib("qlora", shape.longest_row))
        options = [f"a smaller model, or method qlora on a GPU of {minimum} GiB"]
    raise Failure(
        "ModelTooLarge",
        f"{settings.base_model} ({shape.weights / 1e9:.1f} billion weights) needs about {needed:.1f} GiB on each "
        f"GPU with method {settings.method}, and those of pool {settings.pool} have {memory_gib:.1f}. More GPUs do "
        f"not lower that. What would fit: {'; or '.join(options)}",
    )


def choose_split(shape: ModelShape, parameters: Parameters, hardware: Hardware) -> BatchSplit:
    """Returns the fastest split that fits, or else the one that needs least memory. All give the same weights."""
    batch, setting = parameters.batchSize, parameters.gradientCheckpointing
    divisors = [passes for passes in range(1, batch + 1) if batch % passes == 0]
    # More passes need less padding, so they are faster as long as each still keeps the device busy.
    busy_tokens = CPU_PASS_TOKENS if hardware.device == "cpu" else GPU_PASS_TOKENS
    fastest = max((passes for passes in divisors if batch // passes * shape.mean_row >= busy_tokens), default=1)
    splits = [BatchSplit(passes, setting != "false") for passes in divisors if passes >= fastest]
    if setting == "auto":
        splits.insert(0, BatchSplit(fastest, gradient_checkpointing=False))
    for split in splits:
        tokens = batch // split.passes * shape.longest_row
        needed = shape.gib(shape.method, tokens, split.gradient_checkpointing, hardware.dtype.itemsize)
        if needed <= USABLE_SHARE * hardware.memory_gib:
            return split
    return splits[-1]
