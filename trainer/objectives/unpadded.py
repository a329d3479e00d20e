"""Sends a pass's rows through the model end to end, so that no work is spent on padding.

Attention is the only layer that looks across tokens, so it alone is computed row by row. TRL's own way to do this
needs the flash-attn package, without which attention costs the square of the whole pass's length.
"""

from typing import Any

import torch
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from trainer.objectives.objective import NOT_LEARNT

# Other families have layers that would carry one row into the next, or an attention of their own.
FAMILIES = ("llama", "mistral", "qwen2", "qwen3")


def suits(config: Any) -> bool:
    return config.model_type in FAMILIES and not getattr(config, "sliding_window", None)


def attend_by_row(module: Any, query: Any, key: Any, value: Any, _mask: Any, **options: Any) -> tuple[Any, None]:
    # An evaluation gives no lengths. Its padding comes after a row's tokens, where they can't see it.
    lengths = options.pop("row_lengths", None) or [query.shape[2]]
    rows = zip(*(tensor.split(lengths, dim=2) for tensor in (query, key, value)), strict=True)
    return torch.cat([sdpa_attention_forward(module, *row, None, **options)[0] for row in rows], dim=1), None


AttentionInterface.register("by_row", attend_by_row)


def end_to_end(batch: dict[str, Any]) -> dict[str, Any]:
    real = batch["attention_mask"].bool()
    positions = (real.cumsum(dim=1) - 1)[real]
    # A row's first token must not be learnt as what follows the row before.
    labels = batch["labels"][real].masked_fill(positions == 0, NOT_LEARNT)
    flat = {"input_ids": batch["input_ids"][real], "labels": labels, "position_ids": positions}
    return {name: tensor[None] for name, tensor in flat.items()} | {"row_lengths": real.sum(dim=1).tolist()}


class UnpaddedMixin:
    """For TRL's SFT trainer. A model of another family keeps its padding."""

    def __init__(self, model: Any, **parts: Any) -> None:
        self.unpadded = suits(model.config)
        if self.unpadded:
            model.set_attn_implementation("by_row")
        super().__init__(model=model, **parts)  # type: ignore[call-arg]

    def training_step(self, model: Any, batch: dict[str, Any], *args: Any) -> Any:
        return super().training_step(model, end_to_end(batch) if self.unpadded else batch, *args)  # type: ignore[misc]
