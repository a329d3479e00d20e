"""Adds an adapter into its base model's weights, which gives a whole model that needs no LoRA support to serve."""

from pathlib import Path
from typing import Any

from peft import PeftModel

from trainer.model import experts
from trainer.model.base_model import empty_model, load_weights
from trainer.model.encoder import load_tokenizer
from trainer.model.hardware import require_host_memory
from trainer.model.multimodal import save_whole


def require_memory(config: Any, weights: int) -> None:
    """Merging is a run's last act, so a pod that is too small for it is refused before it trains."""
    needed = (weights + experts.copied_weights(empty_model(config))) * (config.dtype.itemsize if config.dtype else 2)
    require_host_memory(needed, "BadParameter", "merge", "serve the adapter as it is")


def save_merged(base: str, adapter: Path, target: Path) -> None:
    """Works on the CPU, in the base model's own precision. A QLoRA adapter goes into the unquantized weights."""
    model = PeftModel.from_pretrained(load_weights(base, dtype="auto"), adapter, torch_device="cpu")
    save_whole(model.merge_and_unload(), None, base, target)
    load_tokenizer(base).save_pretrained(target)
