"""Keeps transformers from using a kernel that is wrong, or wastes memory, on this run's GPU."""

from importlib.metadata import version
from inspect import getmodule
from typing import Any

from packaging.version import Version
from transformers.integrations import sdpa_attention
from transformers.utils import is_flash_linear_attention_available

from trainer.model.hardware import Hardware

AMPERE, HOPPER = 8, 9


def delta_rule_layers(model: Any) -> list[Any]:
    """Returns the linear attention layers of Qwen3.5, Qwen3-Next and their like, for which fla has a kernel."""
    return [module for module in model.modules() if hasattr(module, "chunk_gated_delta_rule")]


def uses_fla(hardware: Hardware) -> bool:
    if not is_flash_linear_attention_available():
        return False
    # On an H100 or H200, these versions of Triton compile fla's kernel so that its gradients are wrong, with no error.
    # See https://github.com/fla-org/flash-linear-attention/issues/640.
    return hardware.generation != HOPPER or not Version("3.4.0") <= Version(version("triton")) < Version("3.7.1")


def choose(model: Any, hardware: Hardware) -> None:
    if not uses_fla(hardware):
        for layer in delta_rule_layers(model):
            layer.chunk_gated_delta_rule = getmodule(layer).torch_chunk_gated_delta_rule  # type: ignore[union-attr]
    # Older GPUs have no flash attention. Where heads share their keys and values, PyTorch would fall to a kernel that
    # keeps a number for each pair of tokens. With this, each head gets its own copy, which the frugal kernel can take.
    if 0 < hardware.generation < AMPERE:
        sdpa_attention.use_gqa_in_sdpa = lambda *_: False
