"""Turns a record in any of the usual forms into a row: text, messages, prompt and completion, or a preference."""

import contextlib
import json
from typing import Any

from trainer.report import quote

Message = dict[str, str]
Turns = str | list[Message]
Row = dict[str, Turns]

# For each form, the columns that it needs and those that it may have.
FORMS = {
    "text": (["text"], []),
    "prompt": (["prompt", "completion"], ["system"]),
    "messages": (["messages"], ["system"]),
    "instruction": (["instruction", "output"], ["input", "system"]),
    "preference": (["chosen", "rejected"], ["prompt", "system"]),
}
ROLES = ("system", "user", "assistant")
# Leaving these out of a message would change what it teaches.
UNSUPPORTED_KEYS = ("tool_calls", "function_call", "weight")


def is_blank(value: Any) -> bool:
    return value is None or value == [] or (isinstance(value, str) and not value.strip())


def fold(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Keys the cells by lower-case column name."""
    cells: dict[str, Any] = {}
    for name, value in pairs:
        key = name.strip().lower()
        if not key and is_blank(value):
            continue
        if key in cells:
            raise ValueError(f"there are two columns named {quote(key)}, letter case aside; rename or delete one")
        cells[key] = value
    return cells


def find_form(columns: list[str], objective: str | None, chosen_form: str) -> str:
    """With no objective, any form will do."""
    fitting = [form for form, (needed, _) in FORMS.items() if set(needed) <= set(columns)]
    allowed = [form for form in FORMS if objective in (None, "dpo" if form == "preference" else "sft")]
    if chosen_form not in ("auto", *allowed):
        raise ValueError(f"datasetFormat {chosen_form} does not go with objective {objective}; change one of them")
    wanted = allowed if chosen_form == "auto" else [chosen_form]
    matches = [form for form in fitting if form in wanted]
    if len(matches) == 1:
        return matches[0]
    found = ", ".join(map(quote, columns)) or "none"
    if matches:
        raise ValueError(
            f"the columns ({found}) fit {' and '.join(matches)}; pick one with the parameter datasetFormat"
        )
    needs = ", or ".join(" and ".join(FORMS[form][0]) for form in wanted)
    if fitting and chosen_form == "auto":
        remedy = f"these need objective {'sft' if objective == 'dpo' else 'dpo'}"
    else:
        remedy = "add or rename them (a CSV's first line must be its header)"
    raise ValueError(f"the columns are {found}, but the trainer needs {needs}; {remedy}")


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
    cells = fold(getattr(value, "pairs", None) or list(value.items())) if isinstance(value, dict) else {}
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


def as_conversation(value: Any) -> Turns:
    if not is_blank(value) and not isinstance(value := as_list(value), list):
        raise ValueError(f"messages is {quote(value)}, not a list in JSON; write a list of role and content")
    return as_answer("messages", value)


def unused(cells: dict[str, Any], form: str) -> list[str]:
    """Names what to_row leaves out of a record that it has accepted."""
    used = [name for names in FORMS[form] for name in names]
    values = (as_list(cells[name]) if name == "messages" else cells.get(name) for name in used)
    keys = {key.strip().lower() for value in values if isinstance(value, list) for item in value for key in item}
    columns = [f"the column {quote(name)}" for name in cells if name not in used]
    return columns + [f"the messages' key {quote(key)}" for key in sorted(keys - {"role", "content"})]


def to_row(cells: dict[str, Any], form: str) -> Row:
    given = {name for name in FORMS[form][1] if not is_blank(cells.get(name))}
    row: Row = {}
    if form == "text":
        row["text"] = as_text("text", cells.get("text"))
    elif form == "messages":
        row["messages"] = as_conversation(cells.get("messages"))
    elif form == "instruction":
        parts = ["instruction", *({"input"} & given)]
        row["prompt"] = "\n\n".join(as_text(name, cells.get(name)) for name in parts)
        row["completion"] = as_text("output", cells.get("output"))
    else:
        if form == "prompt" or "prompt" in cells:
            row["prompt"] = as_turns("prompt", cells.get("prompt"))
        for name in ["completion"] if form == "prompt" else ["chosen", "rejected"]:
            row[name] = as_answer(name, cells.get(name))
    if "system" in given:
        system = as_messages(as_text("system", cells["system"]), "system")
        opening = "messages" if form == "messages" else "prompt"
        row[opening] = system + as_messages(row.get(opening, []), "user")
    return row
