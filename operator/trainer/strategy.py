"""What a strategy, which is a way of spreading a model over GPUs, must provide. memory.py picks one for each run."""

from pathlib import Path
from typing import Any, Protocol

from trainer.hardware import Hardware


class Strategy(Protocol):
    def bytes_per_weight(self, method: str, frozen_bytes: int, with_reference: bool) -> tuple[float, float, float]:
        """Returns what each GPU holds for one weight of a linear layer, of any other layer, and of the adapter."""

    def training_options(self, hardware: Hardware) -> dict[str, Any]:
        """Returns the strategy's part of transformers' TrainingArguments."""

    def load(self, name: str, method: str, hardware: Hardware) -> Any:
        """Loads the base model. Every rank calls this."""

    def save(self, trainer: Any, folder: Path) -> None:
        """Saves the tuned model or adapter. Every rank calls this, and the files must be whole when rank 0 returns."""
