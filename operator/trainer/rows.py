"""Checks the cells of a record from a data file, and turns them into a row that an objective can tokenize."""

import contextlib
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from trainer.report import quote, say

Message = dict[str, str]
Turns = str | list[Message]
Row = dict[str, Turns]
# A row, after its place in the dataset as error messages give it, such as "a.csv row 3".
LocatedRow = tuple[str, Row]

ROLES = ("system", "user", "assistant")
# A message with one of these keys is refused, because ignoring the key would change what the message teaches.
UNSUPPORTED_KEYS = ("tool_calls", "function_call", "weight")


def is_blank(value: Any) -> bool:
    return value is None or value == [] or (isinstance(value, str) and not value.strip())


def cells_by_column(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Column names are compared without letter case or surrounding spaces. An empty, unnamed cell is dropped."""
    cells: dict[str, Any] = {}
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


def as_message(name: str, value: Any) -> Message:
    cells = cells_by_column(getattr(value, "pairs", None) or list(value.items())) if isinstance(value, dict) else {}
    if extra := [key for key in UNSUPPORTED_KEYS if not is_blank(cells.get(key))]:
        raise ValueError(f"{name} has {quote(extra[0])}, which the trainer can't use; keep to role and content")
    role = str(cells.get("role")).strip().lower()
    if role not in ROLES:
        raise ValueError(f"{name} is {quote(value)}; it needs content and a role of {', '.join(ROLES)}")
    return {"role": role, "content": as_text(f"the content of {name}", cells.get("content"))}


def as_turns(name: str, value: Any) -> Turns:
    if not isinstance(value, list) or not value:
        return as_text(name, value)
    return [as_message(f"message {number} of {name}", item) for number, item in enumerate(value, 1)]


def as_messages(turns: Turns, role: str) -> list[Message]:
    return [{"role": role, "content": turns}] if isinstance(turns, str) else turns


def as_answer(name: str, value: Any) -> Turns:
    turns = as_turns(name, value)
    if as_messages(turns, "assistant")[-1]["role"] != "assistant":
        raise ValueError(f"{name} does not end with the assistant, so its end teaches nothing; add the answer")
    return turns


def as_list(value: Any) -> Any:
    """A CSV cell can only hold a list as JSON."""
    with contextlib.suppress(ValueError):
        return json.loads(value) if isinstance(value, str) and value.lstrip().startswith("[") else value
    return value


def as_conversation(name: str, value: Any) -> Turns:
    if not is_blank(value) and not isinstance(value := as_list(value), list):
        raise ValueError(f"{name} is {quote(value)}, not a list in JSON; write a list of role and content")
    return as_answer(name, value)


@dataclass
class Rows:
    """A dataset once it is read. The notes tell the user about everything that was left out or changed."""

    form: str = ""
    train: list[LocatedRow] = field(default_factory=list)
    held_out: list[LocatedRow] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            say(f"note: {text}")

    def fingerprint(self) -> str:
        return hashlib.sha256(b"".join(digest(row) for _, row in self.train)).hexdigest()[:16]


def digest(row: Row, seed: int = 0) -> bytes:
    return hashlib.sha256(json.dumps([seed, row]).encode()).digest()


@dataclass(frozen=True)
class Form:
    """A set of columns that a dataset may have. Each required column has a function that checks and reads its cell."""

    required: dict[str, Callable[[str, Any], Turns]]
    optional: tuple[str, ...] = ("system",)

    def read(self, cells: dict[str, Any]) -> Row:
        return {name: read_cell(name, cells.get(name)) for name, read_cell in self.required.items()}

    def to_row(self, cells: dict[str, Any]) -> Row:
        row = self.read(cells)
        if "system" in self.optional and not is_blank(cells.get("system")):
            system = as_messages(as_text("system", cells["system"]), "system")
            opening = "messages" if "messages" in row else "prompt"
            row[opening] = system + as_messages(row.get(opening, []), "user")
        return row

    def unused(self, cells: dict[str, Any]) -> list[str]:
        """Names the columns and message keys that to_row ignores in a record that it has accepted."""
        used = [*self.required, *self.optional]
        values = (as_list(cells[name]) if name == "messages" else cells.get(name) for name in used)
        keys = {key.strip().lower() for value in values if isinstance(value, list) for item in value for key in item}
        columns = [f"the column {quote(name)}" for name in cells if name not in used]
        return columns + [f"the messages' key {quote(key)}" for key in sorted(keys - {"role", "content"})]
