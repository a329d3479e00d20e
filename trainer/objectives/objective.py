"""What every objective provides and shares. An objective such as `sft` is the class SFT in the module sft.py."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any, Protocol

from trainer.data.rows import Row
from trainer.model.encoder import Encoder
from trainer.parameters import Parameters
from trainer.settings import Settings

# Mostly lists of token ids, under the column names that the objective's TRL trainer expects.
Example = dict[str, Any]
# PyTorch's cross-entropy loss skips the tokens that have this label.
NOT_LEARNT = -100


class Objective(Protocol):
    """Its module must import PyTorch and TRL only inside methods, so that a bad dataset is refused quickly."""

    sequences_per_example: int = 1
    needs_reference_model: bool = False
    # KTO compares the rows of a pass with each other, so its batches are not split into passes.
    splits_batches: bool = True
    # GRPO writes answers as it trains, and is judged by their reward and not by a loss.
    generates: bool = False

    def check(self, settings: Settings, parameters: Parameters) -> None:
        """Ends the run if the objective lacks something other than rows. It is called before the model is loaded."""
        return None

    def examples_per_batch(self, parameters: Parameters) -> int:
        return parameters.batchSize

    def encode(self, encoder: Encoder, row: Row) -> Iterable[Example]:
        """Tokenizes a row, or raises a ValueError that says what is wrong with it."""

    def length(self, example: Example) -> int:
        """Returns the number of tokens in the example's longest sequence."""

    def cut(self, example: Example, limit: int) -> Example | None:
        """Shortens an example to `limit` tokens. Returns None if that would leave nothing to learn."""

    def loss_bytes(self, tokens: int, vocabulary: int, width: int) -> int:
        """Estimates the memory needed to compute the loss of `tokens` tokens in one pass."""

    def trl_setup(self, settings: Settings, parameters: Parameters, options: dict[str, Any]) -> tuple[Any, Any]:
        """Returns TRL's trainer class, and its config made from `options` and the objective's own parameters."""


def objective_named(name: str) -> Objective:
    objective: Objective = getattr(import_module(f"trainer.objectives.{name}"), name.upper())()
    return objective
