"""Adds an adapter into its base model's weights, which gives a whole model that needs no LoRA support to serve."""

from pathlib import Path
from typing import Any

from peft import PeftModel

from trainer.base_model import load_weights
from trainer.encoder import load_tokenizer
from trainer.hardware import GIB, host_memory_gib
from trainer.report import Failure

# What the trainer's processes hold besides the model.
OTHER_GIB = 3


def require_memory(config: Any, weights: int) -> None:
    """Merging is a run's last act, so a pod that is too small for it is refused before it trains."""
    needed = weights * (config.dtype.itemsize if config.dtype else 2) / GIB + OTHER_GIB
    if needed > host_memory_gib():
        raise Failure(
            "BadParameter",
            f"merge needs about {needed:.0f} GiB of the pod's own memory, and it has {host_memory_gib():.0f}; use a "
            "pool with a larger machineType, or serve the adapter as it is",
        )


def save_merged(base: str, adapter: Path, target: Path) -> None:
    """Works on the CPU, in the base model's own precision. A QLoRA adapter goes into the unquantized weights."""
    model = PeftModel.from_pretrained(load_weights(base, dtype="auto"), adapter, torch_device="cpu")
    model.merge_and_unload().save_pretrained(target)
    load_tokenizer(base).save_pretrained(target)
