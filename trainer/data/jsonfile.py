"""Reads JSON Lines or a JSON list one object at a time, whatever the file is called.

The JSON reader of `datasets` is avoided, because it guesses types and would turn "2024-05-01" into a timestamp.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from trainer.data.cells import MAX_ROW_BYTES, JSONNumber, JSONObject, Record
from trainer.report import Failure, quote

DECODER = json.JSONDecoder(object_pairs_hook=JSONObject, parse_int=JSONNumber, parse_float=JSONNumber)
NOT_SPACE = re.compile(r"[^\s\ufeff]")
READ_SIZE = 2**20
# An object's first key, or a list's first two strings. Python's quotes match too, to be refused as broken JSON.
STARTS_AS_JSON = re.compile(r"""[\s\[]*{\s*(?:"[^"\n]*"|'[^'\n]*')\s*:|\s*\[[\s\[]*"(?:[^"\\\n]|\\.)*"\s*,\s*["{]""")


class Window:
    """The part of a file that is in memory. `line` and `column` are those of the position `at`."""

    def __init__(self, file: TextIO, name: str) -> None:
        self.file, self.name = file, name
        self.text, self.at, self.line, self.column = "", 0, 1, 1

    def read_more(self) -> bool:
        more = self.file.read(max(READ_SIZE, len(self.text) - self.at))
        if more:
            self.text, self.at = self.text[self.at :] + more, 0
        return bool(more)

    def move_to(self, position: int) -> None:
        if newlines := self.text.count("\n", self.at, position):
            self.line, self.column = self.line + newlines, position - self.text.rfind("\n", self.at, position)
        else:
            self.column += position - self.at
        self.at = position

    def peek(self) -> str:
        """Moves to the next character that is not white space, and returns it. At the file's end, that is ""."""
        while not (found := NOT_SPACE.search(self.text, self.at)):
            self.move_to(len(self.text))
            if not self.read_more():
                return ""
        self.move_to(found.start())
        return found.group()

    def skip(self, character: str) -> bool:
        found = self.peek() == character
        self.move_to(self.at + found)
        return found

    def record(self, item: str = "") -> Record:
        self.peek()
        where = f"{self.name} line {self.line}{item}"
        while True:
            try:
                value, end = DECODER.raw_decode(self.text, self.at)
                break
            # The object may only be cut off by the window's end.
            except json.JSONDecodeError as error:
                if len(self.text) - self.at > MAX_ROW_BYTES or not self.read_more():
                    raise self.broken(error.pos, error.msg) from None
        self.move_to(end)
        return where, as_pairs(where, value)

    def broken(self, position: int, problem: str) -> Failure:
        start, near = self.line, quote(self.text[max(position - 15, self.at) : position + 15])
        self.move_to(position)
        return Failure(
            "BadDataset",
            f"{self.name}: the JSON that starts on line {start} is broken at line {self.line}, column {self.column} "
            f"({problem}, near {near}); write one object on each line, or one list of objects, with no comments or "
            f"trailing commas, and keep each under {MAX_ROW_BYTES // 2**20} MiB",
        )


def as_pairs(where: str, value: Any) -> list[tuple[str, Any]]:
    if not isinstance(value, JSONObject):
        raise Failure("BadDataset", f'{where}: {quote(value)} is not an object; write it as {{"text": ...}}')
    return value.pairs


def read_json(file: TextIO, name: str) -> Iterator[Record]:
    window = Window(file, name)
    while window.peek():
        if not window.skip("["):
            yield window.record()
            continue
        index = 0
        while not window.skip("]"):
            if index and not window.skip(","):
                raise window.broken(window.at, "Expecting ',' or ']'")
            index += 1
            yield window.record(f" item {index}")
