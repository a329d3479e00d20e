"""Estimates the memory that a run needs, to refuse a run that can't fit and find the fastest way for one that can."""

from typing import Any, NamedTuple

import torch

from trainer.checkpoints import Checkpoints
from trainer.model import experts, kernels
from trainer.model.base_model import empty_model
from trainer.model.hardware import GIB, Hardware
from trainer.model.lora_layers import adapted_layers, linear_layers
from trainer.objectives import unpadded
from trainer.objectives.objective import objective_named
from trainer.parameters import Parameters
from trainer.settings import Settings
from trainer.strategies.ddp import DDP
from trainer.strategies.fsdp import FSDP, blocks_of
from trainer.strategies.strategy import Strategy, Weights

# A run on GPUs uses the first of these that fits. A run on CPU uses the first that its parameters allow.
STRATEGIES: list[Strategy] = [DDP(), FSDP()]
RUNTIME_BYTES = GIB
# The estimate is rough and memory gets fragmented, so a faster split is chosen only if it fits in this share.
USABLE_SHARE = 0.8
# Roughly how many tokens one forward and backward pass needs in order to keep the device busy.
PASS_TOKENS = 4096
# On a CPU and with padding, a smaller pass gains more than it loses.
PADDED_CPU_PASS_TOKENS = 160
# About what was measured for each token, with Qwen3.5's heads of 128 numbers.
DELTA_RULE_BYTES_PER_HEAD = 15_000


class BatchSplit(NamedTuple):
    """A batch goes through the model in `passes` equal parts."""

    passes: int
    gradient_checkpointing: bool


class Way(NamedTuple):
    """One way to tune a model."""

    strategy: Strategy
    method: str
    ranks: int


class ModelShape:
    """The sizes of the model and its rows, and how it is tuned: everything that the estimate depends on."""

    def __init__(self, config: Any, settings: Settings, parameters: Parameters, longest: int, mean: float) -> None:
        model = empty_model(config)
        linear = linear_layers(model)
        adapted = [] if settings.method == "full" else adapted_layers(model, parameters)
        # A run with a checkpoint keeps the layers that it began with.
        if adapted and experts.count(config) > 1 and not Checkpoints(settings.checkpoint_dir, "").complete_steps():
            experts.require_experts_left_alone(model, parameters.lora_targets())
        text = config.get_text_config()
        self.weights: int = model.num_parameters()
        in_linear = sum(weight.numel() for weight in linear.values())
        in_adapter = parameters.loraRank * sum(sum(linear[name].shape) for name in adapted)
        blocks = blocks_of(model)
        largest_block = max((sum(weight.numel() for weight in block.parameters()) for block in blocks), default=0)
        outside = self.weights - sum(weight.numel() for weight in torch.nn.ModuleList(blocks).parameters())
        self.counts = Weights(in_linear, self.weights - in_linear, in_adapter, largest_block, outside)
        self.layers = text.num_hidden_layers
        self.width = text.hidden_size
        inner_width = max(max(weight.shape) for weight in linear.values())
        self.layer_bytes_per_token = 4 * (12 * self.width + 4 * inner_width) + experts.bytes_per_token(model)
        # What a layer of linear attention keeps besides, if it has to do without fla's kernel.
        delta_heads = max((layer.num_v_heads for layer in kernels.delta_rule_layers(model)), default=0)
        self.delta_rule_bytes_per_token = delta_heads * DELTA_RULE_BYTES_PER_HEAD
        self.vocabulary = text.vocab_size
        self.longest_row, self.mean_row = longest, mean
        self.objective = objective_named(settings.objective)
        self.padded = settings.objective != "sft" or not unpadded.suits(config)
        self.batch = self.objective.examples_per_batch(parameters)
        self.smallest_pass = 1 if self.objective.splits_batches else self.batch
        # A whole step's answers are written at once, and every token of theirs keeps a key and a value in each layer.
        self.answers_at_once = self.batch * parameters.gradientAccumulationSteps * self.objective.generates
        heads = getattr(text, "num_attention_heads", 1)
        # A family with an attention of its own, such as gpt-oss, keeps each head's score for each pair of tokens.
        self.bytes_per_token_pair = 6 * heads if model.config._attn_implementation == "eager" else 0
        head_width = getattr(text, "head_dim", None) or self.width // heads
        self.cache_bytes_per_token = (
            4 * self.layers * (getattr(text, "num_key_value_heads", None) or heads) * head_width
        )

    def gib(self, way: Way, rows: int, length: int, checkpointing: bool = True, on: Hardware | None = None) -> float:
        """Estimates what one GPU needs for a pass over `rows` rows that are padded to `length` tokens."""
        with_reference, frozen_bytes = self.objective.needs_reference_model, on.dtype.itemsize if on else 2
        model = way.strategy.model_bytes(self.counts, way.method, frozen_bytes, with_reference, way.ranks)
        tokens = rows * length * self.objective.sequences_per_example
        layer_bytes = self.layer_bytes_per_token + length * self.bytes_per_token_pair
        if on and not kernels.uses_fla(on):
            layer_bytes += self.delta_rule_bytes_per_token
        if checkpointing:
            activations = tokens * (4 * self.width * self.layers + 2 * layer_bytes)
        else:
            activations = tokens * self.layers * layer_bytes
        training = activations + self.objective.loss_bytes(tokens, self.vocabulary, self.width)
        writing = self.answers_at_once * length * (self.cache_bytes_per_token + self.layer_bytes_per_token // 2)
        return float(RUNTIME_BYTES + model + max(training, writing)) / GIB

    def least_gib(self, way: Way, length: int = 0) -> float:
        return self.gib(way, self.smallest_pass, length or self.longest_row)


def ways(method: str, ranks: int, sharding: str) -> list[Way]:
    """Returns the ways that the parameter sharding allows, the fastest first."""
    allowed = (strategy for strategy in STRATEGIES if sharding in ("auto", strategy.name))
    return [Way(strategy, method, ranks) for strategy in allowed if strategy.suits(method, ranks)]


def first_that_fits(shape: ModelShape, candidates: list[Way], memory_gib: float, length: int = 0) -> Way | None:
    return next((way for way in candidates if shape.least_gib(way, length) <= memory_gib), None)


def choose_split(shape: ModelShape, way: Way, parameters: Parameters, hardware: Hardware) -> BatchSplit:
    """Returns the fastest split that fits, or else the one that needs least memory. All give the same weights."""
    batch, setting = shape.batch, parameters.gradientCheckpointing
    divisors = (
        [passes for passes in range(1, batch + 1) if batch % passes == 0] if shape.objective.splits_batches else [1]
    )
    # More passes need less padding and memory, so they are faster as long as each still keeps the device busy.
    busy_tokens = PADDED_CPU_PASS_TOKENS if hardware.device == "cpu" and shape.padded else PASS_TOKENS
    fastest = max((passes for passes in divisors if batch // passes * shape.mean_row >= busy_tokens), default=1)
    splits = [BatchSplit(passes, setting != "false") for passes in divisors if passes >= fastest]
    if setting == "auto":
        splits.insert(0, BatchSplit(fastest, gradient_checkpointing=False))
    for split in splits:
        rows = batch // split.passes
        needed = shape.gib(way, rows, shape.longest_row, split.gradient_checkpointing, hardware)
        if needed <= USABLE_SHARE * hardware.memory_gib:
            return split
    return splits[-1]
