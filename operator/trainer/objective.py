"""What every objective provides and shares. An objective such as `sft` is the class SFT in the module sft.py."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from datasets import Dataset

from trainer.batches import SortedSteps
from trainer.encoder import Encoder
from trainer.parameters import OBJECTIVES, Parameters
from trainer.report import Failure
from trainer.rows import Form, Row, Rows

# Lists of token ids, under the column names that the objective's TRL trainer expects.
Example = dict[str, list[int]]


class Examples(NamedTuple):
    tokenizer: Any
    train: Any
    held_out: Any

    def lengths(self) -> list[int]:
        return [length for part in (self.train, self.held_out) if part for length in part["length"][:]]


class Objective(Protocol):
    """Its module must import PyTorch and TRL only inside methods, so that a bad dataset is refused quickly."""

    forms: ClassVar[dict[str, Form]]
    sampler: Callable[..., Iterable[int]] = SortedSteps
    sequences_per_example: int = 1
    needs_reference_model: bool = False

    def encode(self, encoder: Encoder, row: Row) -> Iterable[Example]:
        """Tokenizes a row, or raises a ValueError that says what is wrong with it."""

    def length(self, example: Example) -> int:
        """Returns the number of tokens in the example's longest sequence."""

    def cut(self, example: Example, limit: int) -> Example | None:
        """Shortens an example to `limit` tokens. Returns None if that would leave nothing to learn."""

    def loss_bytes(self, tokens: int, vocabulary: int, width: int) -> int:
        """Estimates the memory needed to compute the loss of `tokens` tokens in one pass."""

    def trl_setup(self, parameters: Parameters, options: dict[str, Any]) -> tuple[Any, Any]:
        """Returns TRL's trainer class, and its config made from `options` and the objective's own parameters."""

    def encode_rows(self, rows: Rows, encoder: Encoder) -> Examples:
        """Tokenizes a whole dataset, and refuses, cuts or drops the rows that are too long."""
        too_long: list[tuple[int, str]] = []
        parts, dropped = [], 0
        for part in (rows.train, rows.held_out):
            columns = defaultdict(list)
            for where, row in part:
                try:
                    examples = list(self.encode(encoder, row))
                except ValueError as error:
                    raise Failure("BadDataset", f"{where}: {error}") from error
                if (longest := max(map(self.length, examples))) > encoder.limit:
                    too_long.append((longest, where))
                    shortened = (self.cut(example, encoder.limit) for example in examples if encoder.long_rows == "cut")
                    examples = [example for example in shortened if example]
                    dropped += not examples
                for example in examples:
                    columns["length"].append(self.length(example))
                    for name, ids in example.items():
                        columns[name].append(np.array(ids, dtype=np.int32))
            parts.append(Dataset.from_dict(columns) if columns else None)
        if too_long:
            longest, where = max(too_long)
            bound = "maxLength" if encoder.limit < encoder.context else "the model's context"
            problem = f"{len(too_long)} row(s) exceed {bound} of {encoder.limit} tokens ({where} has {longest})"
            remedy = f"raise maxLength to {longest}" if longest <= encoder.context else "shorten them"
            if encoder.long_rows == "refuse":
                raise Failure("BadDataset", f"{problem}; {remedy}, or set longRows to cut or drop")
            if not parts[0]:
                raise Failure("BadDataset", f"{problem}, which leaves nothing to learn; {remedy}")
            rows.note(f"{problem}: {len(too_long) - dropped} cut and {dropped} dropped")
        return Examples(encoder.tokenizer, *parts)


def objective_named(name: str) -> Objective:
    objective: Objective = getattr(import_module(f"trainer.{name}"), name.upper())()
    return objective


def forms_of(objective: str | None) -> dict[str, Form]:
    """Returns the forms of rows that an objective takes, or those of all objectives if none is named."""
    names = [objective] if objective else OBJECTIVES
    return {name: form for owner in names for name, form in objective_named(owner).forms.items()}


def objective_taking(form: str) -> str:
    return next(name for name in OBJECTIVES if form in forms_of(name))
