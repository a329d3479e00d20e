"""Estimates the memory that a run needs, to refuse what can't fit and to run the rest as fast as fits."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from transformers import AutoModelForCausalLM
from transformers.pytorch_utils import Conv1D

from trainer.hardware import GIB, Hardware
from trainer.multimodal import in_other_halves
from trainer.parameters import Parameters
from trainer.report import Failure
from trainer.settings import Settings, world_size

RUNTIME_BYTES = GIB
# TRL works out SFT's loss this many tokens at a time.
LOSS_CHUNK_TOKENS = 256
# The estimate is rough and memory fragments, so speed may only use this much.
COMFORTABLE = 0.8
# About what a pass must hold to keep the device busy.
CPU_PASS_TOKENS, GPU_PASS_TOKENS = 160, 4096


@dataclass(frozen=True)
class Plan:
    """A batch goes through the model in `passes` equal parts."""

    passes: int
    gradient_checkpointing: bool


@dataclass(frozen=True)
class Workload:
    weights: int
    linear_weights: int
    adapter_weights: int
    layers: int
    width: int
    inner_width: int
    vocabulary: int
    longest_row: int
    mean_row: float
    method: str
    objective: str

    def layer_bytes_per_token(self) -> int:
        return 4 * (12 * self.width + 4 * self.inner_width)

    def gib(self, rows: int = 1, gradient_checkpointing: bool = True, weight_bytes: int = 2) -> float:
        dpo = self.objective == "dpo"
        if self.method == "full":
            # Weights, gradients and Adam's two moments in 32 bits, and a 16-bit copy; then DPO's frozen
            # reference, and the buffers that gradients are exchanged in.
            model = self.weights * (18.0 + 4 * dpo + 4 * (world_size() > 1))
        else:
            packed = self.linear_weights if self.method == "qlora" else 0
            model = 0.55 * packed + weight_bytes * (self.weights - packed) + 18 * self.adapter_weights
        tokens = rows * self.longest_row * (2 if dpo else 1)
        if gradient_checkpointing:
            activations = tokens * (4 * self.width * self.layers + 2 * self.layer_bytes_per_token())
        else:
            activations = tokens * self.layers * self.layer_bytes_per_token()
        loss = self.vocabulary * (16 * tokens if dpo else 16 * LOSS_CHUNK_TOKENS + 4 * self.width)
        return (RUNTIME_BYTES + model + activations + loss) / GIB


def measure(config: Any, settings: Settings, parameters: Parameters, lengths: list[int]) -> Workload:
    """Builds the model with no storage behind it, which needs only its config."""
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config)
    linear = {
        name: module.weight
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D) and module is not model.get_output_embeddings()
    }
    untuned = in_other_halves(model, list(linear))
    adapted = {name: weight for name, weight in linear.items() if name not in untuned}
    if settings.method != "full" and (targets := lora_targets(parameters)):
        known = sorted({name.rpartition(".")[2] for name in adapted})
        adapted = {name: weight for name, weight in adapted.items() if name.rpartition(".")[2] in targets}
        if unknown := [target for target in targets if target not in known]:
            raise Failure("BadParameter", f"loraTargets: the model has no {unknown[0]}; it has {', '.join(known)}")
    text = config.get_text_config()
    return Workload(
        weights=model.num_parameters(),
        linear_weights=sum(weight.numel() for weight in linear.values()),
        adapter_weights=parameters.loraRank * sum(sum(weight.shape) for weight in adapted.values()),
        layers=text.num_hidden_layers,
        width=text.hidden_size,
        inner_width=max(max(weight.shape) for weight in linear.values()),
        vocabulary=text.vocab_size,
        longest_row=max(lengths),
        mean_row=sum(lengths) / len(lengths),
        method=settings.method,
        objective=settings.objective,
    )


def lora_targets(parameters: Parameters) -> list[str]:
    """Empty means every linear layer."""
    return [] if parameters.loraTargets == "all-linear" else parameters.loraTargets.replace(",", " ").split()


def require_fit(workload: Workload, settings: Settings, memory_gib: float) -> None:
    if workload.gib() <= memory_gib:
        return
    needed = math.ceil(10 * workload.gib()) / 10
    methods = ["full", "lora", "qlora"]
    options = []
    for method in methods[methods.index(workload.method) :]:
        gib = replace(workload, method=method).gib()
        pools = sorted((size, name) for name, size in settings.pool_memory_gib.items() if name != settings.pool)
        if gib <= memory_gib:
            options.append(f"method {method} ({gib:.1f} GiB)")
        elif pool := next((name for size, name in pools if gib <= size), None):
            options.append(f"pool {pool}" + ("" if method == workload.method else f" with method {method}"))
    lengths = [2**power for power in range(20, 7, -1) if 2**power < workload.longest_row]
    if shorter := next((n for n in lengths if replace(workload, longest_row=n).gib() <= memory_gib), None):
        options.append(f"maxLength {shorter} with longRows cut")
    if not options:
        least = math.ceil(replace(workload, method="qlora").gib())
        options = [f"a smaller model, or method qlora on a GPU of {least} GiB"]
    raise Failure(
        "ModelTooLarge",
        f"{settings.base_model} ({workload.weights / 1e9:.1f} billion weights) needs about {needed:.1f} GiB on each "
        f"GPU with method {workload.method}, and those of pool {settings.pool} have {memory_gib:.1f}. More GPUs do "
        f"not lower that. What would fit: {'; or '.join(options)}",
    )


def choose_plan(workload: Workload, parameters: Parameters, hardware: Hardware) -> Plan:
    """Every plan takes the same steps on the same rows. They are tried from the fastest to the leanest."""
    batch, setting = parameters.batchSize, parameters.gradientCheckpointing
    splits = [passes for passes in range(1, batch + 1) if batch % passes == 0]
    # More passes mean less padding, which pays for as long as each keeps the device busy.
    busy = CPU_PASS_TOKENS if hardware.device == "cpu" else GPU_PASS_TOKENS
    fastest = max((passes for passes in splits if batch // passes * workload.mean_row >= busy), default=1)
    plans = [Plan(passes, setting != "false") for passes in splits if passes >= fastest]
    if setting == "auto":
        plans.insert(0, Plan(fastest, gradient_checkpointing=False))
    for plan in plans:
        needed = workload.gib(batch // plan.passes, plan.gradient_checkpointing, hardware.dtype.itemsize)
        if needed <= COMFORTABLE * hardware.memory_gib:
            return plan
    return plans[-1]
