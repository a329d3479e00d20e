"""Chooses the layers that get an adapter."""

from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from trainer.model import experts
from trainer.model.multimodal import non_text_names
from trainer.parameters import Parameters
from trainer.report import Failure


def linear_layers(model: Any) -> dict[str, Any]:
    """Returns the weights of the linear layers by name, without the last layer, which gives the logits."""
    return {
        name: module.weight
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D) and module is not model.get_output_embeddings()
    }


def adapted_layers(model: Any, parameters: Parameters) -> list[str]:
    """Returns their full names, or ends the run if loraTargets does not suit the model."""
    linear = linear_layers(model)
    names = sorted(linear.keys() - non_text_names(model, linear))
    known = sorted({name.rpartition(".")[2] for name in names})
    if targets := parameters.lora_targets():
        if unknown := [target for target in targets if target not in known]:
            raise Failure("BadParameter", f"loraTargets: the model has no {unknown[0]}; it has {', '.join(known)}")
        return [name for name in names if name.rpartition(".")[2] in targets]
    if experts.count(model.config) > 1 and not (names := experts.attention_layers(names)):
        raise Failure(
            "BadParameter",
            f"this mixture of experts has no known attention layer; set loraTargets to some of {', '.join(known)}",
        )
    return names
