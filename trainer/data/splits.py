"""Decides which of a dataset's files and rows are held out, that is, used to measure and not to train."""

import re
from itertools import compress
from pathlib import PurePath
from typing import Any

import numpy as np

from trainer.data.rows import Rows, Rules, StoredRows, digest
from trainer.parameters import Parameters
from trainer.report import Failure

TRAINING_WORDS = {"train", "training"}
HELD_OUT_WORDS = {"test", "val", "valid", "validation", "eval", "dev"}
MAX_HELD_OUT_ROWS = 500


def words(text: str) -> set[str]:
    return set(re.findall("[a-z]+", text.lower()))


def held_out_words(path: str) -> set[str]:
    """Returns the words that mark a file as held out. Its name counts first, then its folders from the nearest."""
    for part in map(words, reversed(PurePath(path).parts)):
        if part & TRAINING_WORDS:
            break
        if part & HELD_OUT_WORDS:
            return part & HELD_OUT_WORDS
    return set()


def held_out_files(paths: list[str]) -> list[str]:
    held_out = [path for path in paths if held_out_words(path)]
    # Something must be left to train on. Given only dev.jsonl and test.jsonl, for example, dev.jsonl is trained on.
    if held_out == paths:
        held_out = [path for path in paths if "test" in held_out_words(path)]
    return [] if held_out == paths else held_out


def keys_of(rows: StoredRows, seed: int) -> Any:
    """Returns a hash of each row's content, in eight bytes."""
    return np.fromiter((int.from_bytes(digest(row, seed)[:8]) for _, row in rows), np.uint64, len(rows))


def hold_out(rows: Rows, parameters: Parameters) -> None:
    """Rows are chosen by a hash of their content, so every attempt picks the same ones, with all their duplicates."""
    if not rows.held_out and not parameters.heldOutFraction:
        return
    keys = keys_of(rows.train, parameters.seed)
    if rows.held_out:
        repeated = np.isin(keys_of(rows.held_out, parameters.seed), keys)
        if repeated.any():
            rows.note(f"{repeated.sum()} held-out row(s) are also among the training rows, and so are not measured on")
            rows.held_out = StoredRows(compress(rows.held_out.drain(), ~repeated))
        if rows.held_out or rows.rules is Rules.FIRST or not parameters.heldOutFraction:
            return
    distinct = np.unique(keys)
    if len(distinct) < 2:
        if rows.running_text:
            rows.note("nothing is held out, because the text is a single paragraph")
            return
        raise Failure(
            "BadDataset", "it takes two different rows to hold one out; add rows, or set heldOutFraction to 0"
        )
    count = min(max(round(len(distinct) * parameters.heldOutFraction), 1), MAX_HELD_OUT_ROWS)
    chosen = keys <= distinct[count - 1]
    rows.held_out = StoredRows(compress(rows.train, chosen))
    rows.train = StoredRows(compress(rows.train.drain(), ~chosen))
