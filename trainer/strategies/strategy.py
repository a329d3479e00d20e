"""What a strategy, which is a way of spreading a model over GPUs, must provide. memory.py picks one for each run."""

from typing import Any, NamedTuple, Protocol

from trainer.model.hardware import Hardware


class Weights(NamedTuple):
    """How many weights a model has, by kind."""

    linear: int
    other: int
    adapter: int
    # Those of the largest of the model's repeated blocks, and those in no block, such as the embeddings.
    block: int
    outside_blocks: int


class Strategy(Protocol):
    # The value of the parameter sharding that asks for it.
    name: str

    def suits(self, method: str, ranks: int) -> bool:
        return True

    def model_bytes(self, weights: Weights, method: str, frozen_bytes: int, with_reference: bool, ranks: int) -> float:
        """Returns what each GPU holds of the weights, their gradients and the optimizer's state."""

    def load(self, name: str, method: str, hardware: Hardware) -> Any:
        """Loads the base model. Every rank calls this."""

    def make_trainer(self, trl_class: Any, hardware: Hardware) -> Any:
        """Returns TRL's trainer class with what the strategy needs added."""

    def whole_weights(self, trainer: Any) -> dict[str, Any] | None:
        """Gives rank 0 the weights to save, or None if its own model has them all. Every rank calls this."""
