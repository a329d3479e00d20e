"""Reads chat messages in OpenAI's or ShareGPT's spelling, and returns them as chat templates take them."""

from typing import Any

from trainer.data.cells import Cells, as_data, as_list, as_text, as_verdict, cells_by_column, from_json, is_blank
from trainer.data.unused import Kind, kind_of
from trainer.report import quote

Message = dict[str, Any]
Turns = str | list[Message]

ROLES = {
    "system": ("system", "developer"),
    "user": ("user", "human"),
    "assistant": ("assistant", "gpt", "model", "bot", "function_call"),
    "tool": ("tool", "function", "observation", "function_response", "ipython"),
}
ROLE_NAMED = {name: role for role, names in ROLES.items() for name in names}
KEYS = {
    "role": ("role", "from"),
    "content": ("content", "value"),
    "reasoning": ("reasoning_content", "reasoning", "thinking"),
    "tool_calls": ("tool_calls", "function_call"),
    # A weight of 0 marks an answer that is only context, and is not to be learnt.
    "weight": ("weight", "loss", "train", "training"),
}
TEXT_PARTS = ("text", "input_text", "output_text")
# Reading a message puts the names of harmless keys here, and the row's reader takes them out for its notes.
LEFT_OUT = "left_out"


class Unanswered(ValueError):
    """A conversation ends before the answer."""


def take(cells: Cells, key: str) -> Any:
    return next((cells.pop(name) for name in KEYS[key] if not is_blank(cells.get(name))), None)


def as_content(name: str, value: Any) -> str:
    if not isinstance(value, list) or not value:
        return as_text(name, value)
    texts = []
    for part in value:
        kind = part.get("type") if isinstance(part, dict) else "text"
        if kind not in TEXT_PARTS:
            raise ValueError(f"{name} has a part of type {quote(kind)}; the trainer takes only text parts")
        texts.append(as_text(f"a part of {name}", part.get("text") if isinstance(part, dict) else part))
    # vLLM joins a request's text parts in the same way.
    return "\n".join(texts)


def as_function(name: str, value: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns a tool or a call, and the function in it. Some datasets give the function alone."""
    outer = as_data(from_json(value))
    function = outer.get("function", outer) if isinstance(outer, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ValueError(f"{name} has {quote(value)}, which is no function with a name")
    return outer, function


def as_tools(name: str, value: Any) -> list[dict[str, Any]]:
    functions = (as_function(name, tool)[1] for tool in as_list(name, value, "JSON schemas"))
    return [{"type": "function", "function": {k: v for k, v in f.items() if k != "type"}} for f in functions]


def as_tool_calls(name: str, value: Any) -> list[dict[str, Any]]:
    calls, listed = [], from_json(value)
    for call, function in (as_function(name, item) for item in (listed if isinstance(listed, list) else [listed])):
        # OpenAI writes the arguments as JSON in a string. vLLM decodes that before the template sees it.
        arguments = as_data(from_json(function.get("arguments") or function.get("parameters") or {}))
        if not isinstance(arguments, dict):
            raise ValueError(f"the arguments in {name} are {quote(arguments)}, not a JSON object")
        identity = {"id": str(call["id"])} if "id" in call else {}
        calls.append(identity | {"type": "function", "function": {"name": function["name"], "arguments": arguments}})
    return calls


def as_message(name: str, value: Any) -> Message:
    cells = cells_by_column(getattr(value, "pairs", None) or list(value.items())) if isinstance(value, dict) else {}
    speaker, content = str(take(cells, "role")).strip().lower(), take(cells, "content")
    if speaker not in ROLE_NAMED:
        raise ValueError(f"{name} is {quote(value)}; it needs content and a role of {', '.join(ROLES)}")
    message: Message = {"role": ROLE_NAMED[speaker], "content": ""}
    if message["role"] == "assistant":
        calls, content = (content, None) if speaker == "function_call" else (take(cells, "tool_calls"), content)
        if calls is not None:
            message["tool_calls"] = as_tool_calls(f"the tool_calls of {name}", calls)
        if (reasoning := take(cells, "reasoning")) is not None:
            message["reasoning_content"] = as_text(f"the reasoning of {name}", reasoning)
    if (weight := take(cells, "weight")) is not None:
        learnt = as_verdict(f"the weight of {name}", weight)
        message |= {"weight": 0} if message["role"] == "assistant" and not learnt else {}
    if message["role"] == "tool":
        message |= {key: str(cells.pop(key)) for key in ("tool_call_id", "name") if not is_blank(cells.get(key))}
    if content is not None or not message.get("tool_calls"):
        message["content"] = as_content(f"the content of {name}", content)
    for key, cell in cells.items():
        if kind_of(key, cell, [], message) is not Kind.HARMLESS:
            raise ValueError(f"{name} has the key {quote(key)}, which the trainer can't use; delete it, or the row")
    left_out = [key for key, cell in cells.items() if not is_blank(cell)]
    return message | ({LEFT_OUT: left_out} if left_out else {})


def as_turns(name: str, value: Any) -> Turns:
    if isinstance(value, dict) and {"role", "from"} & value.keys():
        value = [value]
    if not isinstance(value, list) or not value:
        return as_text(name, value)
    return [as_message(f"message {number} of {name}", item) for number, item in enumerate(value, 1)]


def as_messages(turns: Turns, role: str) -> list[Message]:
    return [{"role": role, "content": turns}] if isinstance(turns, str) else turns


def as_answer(name: str, value: Any) -> Turns:
    turns = as_turns(name, value)
    if as_messages(turns, "assistant")[-1]["role"] != "assistant":
        raise Unanswered(f"{name} does not end with the assistant, so its end teaches nothing; add the answer")
    return turns


def as_conversation(name: str, value: Any) -> Turns:
    return as_answer(name, value if is_blank(value) else as_list(name, value, "role and content"))


def as_history(name: str, value: Any) -> list[Message]:
    """Alpaca's earlier turns: pairs of a question and its answer. Messages are taken too."""
    messages = []
    for number, item in enumerate(as_list(name, value, "[question, answer] pairs"), 1):
        where = f"turn {number} of {name}"
        if not isinstance(item, list):
            messages.append(as_message(where, item))
        elif len(item) == 2:
            messages += as_messages(as_text(where, item[0]), "user") + as_messages(as_text(where, item[1]), "assistant")
        else:
            raise ValueError(f"{where} is {quote(item)}; write it as [question, answer]")
    return messages
