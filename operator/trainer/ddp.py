"""Distributed data parallel: each GPU holds the whole model and trains on its own share of the rows."""

from pathlib import Path
from typing import Any

from trainer.base_model import load_weights
from trainer.hardware import Hardware
from trainer.multimodal import non_text_names
from trainer.settings import rank, world_size
from trainer.strategy import Strategy


class DDP(Strategy):
    def bytes_per_weight(self, method: str, frozen_bytes: int, with_reference: bool) -> tuple[float, float, float]:
        # A trained weight takes 18 bytes: itself, its gradient and Adam's two moments in 32 bits, and a 16-bit copy.
        if method != "full":
            return 0.55 if method == "qlora" else frozen_bytes, frozen_bytes, 18
        # A reference model takes 4 more, and so do the buffers in which several ranks exchange gradients.
        trained = 18 + 4 * with_reference + 4 * (world_size() > 1)
        return trained, trained, 0

    def training_options(self, hardware: Hardware) -> dict[str, Any]:
        backend = "gloo" if hardware.device == "cpu" and world_size() > 1 else None
        return {"ddp_backend": backend, "ddp_find_unused_parameters": False}

    def load(self, name: str, method: str, hardware: Hardware) -> Any:
        model = load_weights(name, **hardware.model_options(method), device_map={"": hardware.device})
        # Text gives the image and sound layers no gradients, and several ranks would wait for those for ever.
        # A single rank must not freeze them, because the optimizer state in its existing checkpoints lists them.
        if world_size() > 1:
            for weight in non_text_names(model, dict(model.named_parameters())):
                model.get_parameter(weight).requires_grad = False
        return model

    def save(self, trainer: Any, folder: Path) -> None:
        if rank() == 0:
            trainer.model.save_pretrained(folder)
