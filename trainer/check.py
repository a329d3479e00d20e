"""Prints a dataset as the trainer reads it, so that no one pays for a GPU to find a bad file."""

import contextlib
import json
import sys
from itertools import chain
from pathlib import Path
from typing import TextIO

from trainer import parameters
from trainer.data import dataset
from trainer.data.forms import objective_taking
from trainer.data.splits import hold_out
from trainer.model import base_model
from trainer.model.encoder import Encoder
from trainer.objectives.objective import objective_named
from trainer.report import Failure, say


def print_rows(path: Path, objective: str | None, model: str | None, assignments: list[str], out: TextIO) -> None:
    given = {name: value for name, _, value in (text.partition("=") for text in assignments)}
    chosen = parameters.parse(given, "lora", objective or "sft")
    if not path.exists():
        raise Failure("BadDataset", f"there is no file or folder {path}")
    rows = dataset.read_path(path, objective, chosen)
    for _, row in chain(rows.train, rows.held_out):
        print(json.dumps(row, ensure_ascii=False), file=out)
    hold_out(rows, chosen)
    say(f"{len(rows.train)} rows to train on and {len(rows.held_out)} held out, in the form {rows.form}")
    if model:
        # This imports PyTorch, which takes seconds.
        from trainer.objectives.examples import encode_rows

        base_model.require(model)
        fitting = objective_named(objective or objective_taking(rows.form))
        lengths = encode_rows(fitting, rows, Encoder(model, chosen)).lengths
        say(f"{lengths.sum()} tokens to train on, and {lengths.max()} in the longest row")


def check_dataset(path: Path, objective: str | None, model: str | None, assignments: list[str]) -> int:
    """Prints the rows to stdout as JSON Lines, and notes and errors to stderr. Returns the exit code."""
    out = sys.stdout
    try:
        # A large file makes the reader print progress lines for the operator, which are no rows.
        with contextlib.redirect_stdout(None):
            print_rows(path, objective, model, assignments, out)
    except Failure as failure:
        say(f"{failure.reason}: {failure}")
        return 1
    return 0
