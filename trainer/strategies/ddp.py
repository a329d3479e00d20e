"""Distributed data parallel: each GPU holds the whole model and trains on its own share of the rows."""

from typing import Any

import torch

from trainer.model.base_model import load_weights
from trainer.model.hardware import Hardware
from trainer.model.multimodal import freeze_non_text
from trainer.settings import world_size
from trainer.strategies.strategy import Strategy, Weights


class ResumingMixin:
    """Makes a TRL trainer read all of a fully tuned model's checkpoint.

    transformers saves a mixture of experts or a multimodal model under other names than it has in memory. Its trainer
    does not translate them back, and would go on with the base model's weights in those layers.
    """

    def _load_from_checkpoint(self: Any, folder: str, *args: Any) -> None:
        if hasattr(self.model, "peft_config"):
            super()._load_from_checkpoint(folder, *args)  # type: ignore[misc]
        else:
            self.model.load_state_dict(load_weights(folder, dtype=torch.float32).state_dict())


class DDP(Strategy):
    name = "none"

    def model_bytes(self, weights: Weights, method: str, frozen_bytes: int, with_reference: bool, ranks: int) -> float:
        # A trained weight takes 18 bytes: itself, its gradient and Adam's two moments in 32 bits, and a 16-bit copy.
        if method != "full":
            linear_bytes = 0.55 if method == "qlora" else frozen_bytes
            return linear_bytes * weights.linear + frozen_bytes * weights.other + 18 * weights.adapter
        # A reference model takes 4 more, and so do the buffers in which several ranks exchange gradients.
        return (18 + 4 * with_reference + 4 * (ranks > 1)) * (weights.linear + weights.other)

    def load(self, name: str, method: str, hardware: Hardware) -> Any:
        model = load_weights(name, **hardware.model_options(method), device_map={"": hardware.device})
        # A single rank must not freeze them, because the optimizer state in its existing checkpoints lists them.
        if world_size() > 1:
            freeze_non_text(model)
        return model

    def make_trainer(self, trl_class: Any, hardware: Hardware) -> Any:
        return type(trl_class.__name__, (ResumingMixin, trl_class), {})

    def whole_weights(self, trainer: Any) -> None:
        return None
