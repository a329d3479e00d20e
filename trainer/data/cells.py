"""The values in a data file, and checks that turn them into text, lists and labels."""

import contextlib
import json
from typing import Any

from trainer.report import quote

# A row's place in its file, and its (column, cell) pairs. A dict would hide a repeated column, which is an error.
Record = tuple[str, list[tuple[str, Any]]]
Cells = dict[str, Any]
MAX_ROW_BYTES = 64 * 2**20
YES, NO = ("true", "1", "1.0", "yes", "good"), ("false", "0", "0.0", "no", "bad", "-1")


class JSONObject(dict[str, Any]):
    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


class JSONNumber(str):
    """A number as it was spelt. An answer of 1.10 is learnt as those characters."""


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, list) and not value) or (isinstance(value, str) and not value.strip())


def cells_by_column(pairs: list[tuple[str, Any]]) -> Cells:
    """Column names are compared without letter case or surrounding spaces. An empty, unnamed cell is dropped."""
    cells: Cells = {}
    for name, value in pairs:
        key = name.strip().lower()
        if not key and is_blank(value):
            continue
        if key in cells:
            raise ValueError(f"there are two columns named {quote(key)}, letter case aside; rename or delete one")
        cells[key] = value
    return cells


def as_text(name: str, value: Any) -> str:
    if is_blank(value):
        raise ValueError(f"{name} is empty or missing; fill it in, or delete the row")
    if type(value) is int:
        return str(value)
    if not isinstance(value, str):
        raise ValueError(f"{name} is {quote(value)}, not text; write it as a string")
    try:
        value.encode()
    except UnicodeError:
        raise ValueError(f"{name} holds half of a \\u escape pair, as when an emoji is cut; delete it") from None
    return value


def as_verdict(name: str, value: Any) -> bool:
    if (word := str(value).strip().lower()) not in YES + NO:
        raise ValueError(f"{name} is {quote(value)}; write true or false, or 1 or 0")
    return word in YES


def from_json(value: Any) -> Any:
    """A CSV cell can only hold a list or an object as JSON. Any other value is returned as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with contextlib.suppress(ValueError):
            return json.loads(value, object_pairs_hook=JSONObject)
    return value


def as_list(name: str, value: Any, of: str) -> list[Any]:
    if not isinstance(items := from_json(value), list):
        raise ValueError(f"{name} is {quote(value)}, not a list in JSON; write a list of {of}")
    return items


def as_data(value: Any) -> Any:
    """Returns a value that is passed on as data, such as a tool's arguments, with its numbers as numbers."""
    if isinstance(value, JSONNumber):
        return json.loads(value)
    if isinstance(value, list):
        return [as_data(item) for item in value]
    if isinstance(value, dict):
        # Parquet gives each object the keys of all the others, as nulls. In JSON, a null is meant.
        keeps_nulls = isinstance(value, JSONObject)
        return {key: as_data(item) for key, item in value.items() if keeps_nulls or item is not None}
    return value if isinstance(value, str | int | float | None) else str(value)
