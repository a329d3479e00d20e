"""Prints a dataset as the trainer reads it, so that no one pays for a GPU to find a bad file."""

import json
from pathlib import Path

from trainer import base_model, dataset, parameters
from trainer.report import Failure, say


def check_dataset(path: Path, objective: str | None, model: str | None, assignments: list[str]) -> int:
    """Rows go to stdout as JSON Lines, and all else to stderr."""
    try:
        given = {name: value for name, _, value in (text.partition("=") for text in assignments)}
        chosen = parameters.parse(given, "lora", objective or "sft")
        if not path.exists():
            raise Failure("BadDataset", f"there is no file or folder {path}")
        rows = dataset.read_path(path, objective, chosen)
        for _, row in rows.train + rows.held_out:
            print(json.dumps(row, ensure_ascii=False))
        dataset.hold_out(rows, chosen)
        say(f"{len(rows.train)} rows to train on and {len(rows.held_out)} held out, in the form {rows.form}")
        if model:
            base_model.require(model)
            from trainer.tokens import Encoder

            encoder = Encoder(model, base_model.load_config(model), chosen)
            lengths = encoder.encode(rows).train["length"]
            say(f"{sum(lengths)} tokens to train on, and {max(lengths)} in the longest row")
    except Failure as failure:
        say(f"{failure.reason}: {failure}")
        return 1
    return 0
