"""Tells from their paths which of a dataset's files are to be measured on, and not trained on."""

import re
from collections.abc import Callable
from pathlib import PurePath

TRAINING_WORDS = {"train", "training"}
HELD_OUT_WORDS = {"test", "val", "valid", "validation", "eval", "dev"}
Split = Callable[[list[str]], list[str]]


def words(text: str) -> set[str]:
    return set(re.findall("[a-z]+", text.lower()))


def held_out_words(path: str) -> set[str]:
    """The file's name decides, or else the nearest folder's that says either."""
    for part in map(words, reversed(PurePath(path).parts)):
        if part & TRAINING_WORDS:
            break
        if part & HELD_OUT_WORDS:
            return part & HELD_OUT_WORDS
    return set()


def held_out_files(paths: list[str]) -> list[str]:
    held_out = [path for path in paths if held_out_words(path)]
    # Something must be left to train on, as dev.jsonl is beside test.jsonl.
    if held_out == paths:
        held_out = [path for path in paths if "test" in held_out_words(path)]
    return [] if held_out == paths else held_out


def held_out_by_earlier_releases(paths: list[str]) -> list[str]:
    """A run that has checkpoints from one of them can go on only with the rows that it began with."""
    others = [path for path in paths if "train" not in path.lower()]
    return [] if others == paths else [path for path in others if words(path) & HELD_OUT_WORDS]
