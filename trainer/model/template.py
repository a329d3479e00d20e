"""Checks that a chat template writes out all that it is given. Many silently drop what they have no place for."""

from collections.abc import Callable
from typing import Any

from trainer.data.messages import Message

Tools = list[dict[str, Any]] | None
THINK, END_THINK = "<think>", "</think>"


def for_template(messages: list[Message]) -> list[Message]:
    """Templates differ in what they call the reasoning, so it is offered under each name."""
    return [
        message | dict.fromkeys(("reasoning", "thinking"), message["reasoning_content"])
        if "reasoning_content" in message
        else message
        for message in messages
    ]


def require_nothing_lost(messages: list[Message], tools: Tools, render: Callable[[list[Message], Tools], str]) -> None:
    """Renders a copy of the chat with a mark on each of its parts, and looks for the marks in the result."""
    marks: dict[str, str] = {}

    def mark(what: str) -> str:
        text = f"Zq{len(marks)}qZ"
        marks[text] = what
        return text

    def marked_function(item: dict[str, Any], what: str) -> dict[str, Any]:
        return item | {"function": item["function"] | {"name": mark(what)}}

    copies = []
    for number, message in enumerate(messages, 1):
        copy, content, where = dict(message), message["content"], f"message {number} ({message['role']})"
        # The server, too, shows the model no reasoning of earlier answers if the template drops it.
        is_earlier_answer = message["role"] == "assistant" and number < len(messages)
        if content and not is_earlier_answer:
            before, think, after = content.partition(THINK) if END_THINK in content else ("", "", content)
            what = f"the {THINK} part of {where}" if think else f"the content of {where}"
            content = before + think + mark(what) + after
        if content:
            copy["content"] = content + mark(f"the content of {where}")
        if "reasoning_content" in message and not is_earlier_answer:
            copy["reasoning_content"] = mark(f"the reasoning_content of {where}")
        if "tool_calls" in message:
            copy["tool_calls"] = [marked_function(call, f"the tool_calls of {where}") for call in message["tool_calls"]]
        copies.append(copy)
    text = render(copies, [marked_function(tool, "tools") for tool in tools] if tools else None)
    if lost := dict.fromkeys(what for sign, what in marks.items() if sign not in text):
        raise ValueError(
            f"the model's chat template has no place for {' or '.join(lost)}, which would be left out; use a baseModel "
            "whose template has one, or take that out of the rows"
        )
