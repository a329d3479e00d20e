"""Decides from their paths which of a dataset's files are held out, that is, used to measure and not to train."""

import re
from collections.abc import Callable
from pathlib import PurePath

TRAINING_WORDS = {"train", "training"}
HELD_OUT_WORDS = {"test", "val", "valid", "validation", "eval", "dev"}
Split = Callable[[list[str]], list[str]]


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


def held_out_by_earlier_releases(paths: list[str]) -> list[str]:
    """The rule of earlier releases. A run that began under it can only resume with the rows that it gave."""
    others = [path for path in paths if "train" not in path.lower()]
    return [] if others == paths else [path for path in others if words(path) & HELD_OUT_WORDS]
