"""What differs in a mixture of experts, where each token goes through a few of a block's many feed-forward layers."""

import copy
from collections.abc import Iterable
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter

from trainer.report import Failure

# Families differ in what they call the number of experts.
COUNTS = ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")
# The layers that the LLM server keeps room for in a mixture. workloads/llm/lora_room.py has the same list.
ATTENTION_LAYERS = (
    *("q_proj", "k_proj", "v_proj", "qkv_proj", "o_proj"),
    *("q_a_proj", "q_b_proj", "kv_a_proj_with_mqa"),
    *("in_proj_qkv", "in_proj_z", "in_proj_a", "in_proj_b", "out_proj"),
)


def drop_old_options(initialize: Any) -> Any:
    return lambda *args, distributed_operation=None, quantization_operation=None, **rest: initialize(*args, **rest)


# To load any adapter onto a mixture, PEFT 0.19 passes two options that transformers no longer takes, both as None.
# See https://github.com/huggingface/peft/issues/3372.
WeightConverter.__init__ = drop_old_options(WeightConverter.__init__)


def count(config: Any) -> int:
    return max(getattr(config.get_text_config(), name, None) or 0 for name in COUNTS)


def attention_layers(names: Iterable[str]) -> list[str]:
    # Mamba has an out_proj too. Its kernel reads that layer's weight directly, and would pass an adapter by.
    return [
        name
        for name in names
        if name.rpartition(".")[2] in ATTENTION_LAYERS and ("attn." in name or not name.endswith(".out_proj"))
    ]


def require_experts_left_alone(empty_model: Any, targets: list[str]) -> None:
    """In many families, PEFT takes a name such as up_proj for that of every expert's layer, and for no other."""
    for target in targets:
        config = LoraConfig(target_modules=[target])
        try:
            with torch.device("meta"):
                get_peft_model(copy.deepcopy(empty_model), config)
            is_usable = not config.target_parameters
        except ValueError:
            is_usable = False
        if not is_usable:
            raise Failure(
                "BadParameter",
                f"loraTargets: {target} can't be adapted in this mixture of experts; leave it out, or leave "
                "loraTargets out to adapt the attention layers",
            )


def stacks(model: Any) -> dict[str, Any]:
    """Returns the weights that hold one layer of all of a block's experts, by name."""
    return {name: weight for name, weight in model.named_parameters() if weight.ndim == 3 and "expert" in name}


def copied_weights(model: Any) -> int:
    """Counts the weights that take memory of their own when the model is loaded, and again when it is saved.

    Other weights are only mapped from the model's files. But most files keep each expert apart, and transformers
    copies them into stacks.
    """
    converts = any(isinstance(step, WeightConverter) for step in get_model_conversion_mapping(model))
    return sum(weight.numel() for weight in stacks(model).values()) if converts else 0


def bytes_per_token(model: Any) -> int:
    """Estimates the activations that one block's experts keep for the backward pass, in 16 bits."""
    text = model.config.get_text_config()
    if not (shapes := [weight.shape for name, weight in stacks(model).items() if name.endswith("down_proj")]):
        return 0
    # Llama 4 sends every token through every expert, and scales those that the router did not choose by 0.
    used = shapes[0][0] if text.model_type == "llama4_text" else getattr(text, "num_experts_per_tok", None) or 8
    expert_width = shapes[0][1] * shapes[0][2] // text.hidden_size
    return int(2 * used * (2 * text.hidden_size + 4 * expert_width))
