"""The sets of columns that a dataset may have, under the names that people give them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from trainer.cells import Cells, as_text, is_blank
from trainer.messages import as_history, as_messages, as_tools, as_turns
from trainer.rows import Row

ANSWERS = ("completion", "response", "output", "solution", "answer", "target", "targets", "outputs", "assistant")
# For each part of a row, the columns that may hold it. The first one that the file has is taken.
NAMES = {
    "text": ("text", "content"),
    "prompt": ("prompt", "instruction", "question", "query", "problem", "input", "inputs", "user", "human"),
    "completion": ANSWERS,
    "messages": ("messages", "conversations", "conversation", "dialogue", "dialog", "chat"),
    "input": ("input", "context"),
    "system": ("system", "system_prompt", "system_message"),
    "tools": ("tools", "functions"),
    "reasoning": ("reasoning", "reasoning_content", "thinking"),
    "chosen": ("chosen", "chosen_response", "response_chosen"),
    "rejected": ("rejected", "rejected_response", "response_rejected"),
    "label": ("label", "kto_tag", "desirable"),
}
AROUND_A_PROMPT = ("input", "history", "system", "tools")


@dataclass(frozen=True)
class Form:
    """Each required part has a function that checks and reads its cell."""

    required: dict[str, Callable[[str, Any], Any]]
    optional: tuple[str, ...] = AROUND_A_PROMPT
    # Where this form's names for a part differ from NAMES.
    names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def layout(self, columns: Collection[str]) -> dict[str, str]:
        """Returns the column for each part that has one."""
        found: dict[str, str] = {}
        for part in (*self.required, *self.optional):
            names = self.names.get(part) or NAMES.get(part, (part,))
            if free := [name for name in names if name in columns and name not in found.values()]:
                found[part] = free[0]
        return found

    def fits(self, columns: Collection[str]) -> bool:
        return self.required.keys() <= self.layout(columns).keys()

    def read(self, cells: Cells) -> Row:
        """Takes the cells by the parts that they hold."""
        prompt = {"prompt": as_turns("prompt", cells["prompt"])} if "prompt" in cells else {}
        return prompt | {name: read_cell(name, cells.get(name)) for name, read_cell in self.required.items()}

    def to_row(self, cells: Cells) -> Row:
        row = self.read(cells)
        given = {part: cells[part] for part in self.optional if not is_blank(cells.get(part))}
        if "input" in given:
            if not isinstance(row.get("prompt"), str):
                raise ValueError("input goes after a prompt that is text, and this row has none; put it in a message")
            row["prompt"] += "\n\n" + as_text("input", given["input"])
        if "reasoning" in given:
            *earlier, answer = as_messages(row["completion"], "assistant")
            row["completion"] = [*earlier, answer | {"reasoning_content": as_text("reasoning", given["reasoning"])}]
        opening = as_messages(as_text("system", given["system"]), "system") if "system" in given else []
        if opening := opening + (as_history("history", given["history"]) if "history" in given else []):
            first = "messages" if "messages" in row else "prompt"
            row[first] = opening + as_messages(row.get(first, []), "user")
        if "tools" in given and (tools := as_tools("tools", given["tools"])):
            row["tools"] = tools
        return row
