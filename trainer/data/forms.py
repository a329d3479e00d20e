"""The sets of columns that a dataset may have, under the names that people give them."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from trainer.data.cells import Cells, as_text, as_verdict, from_json, is_blank
from trainer.data.messages import as_answer, as_conversation, as_history, as_messages, as_tools, as_turns
from trainer.data.rows import Row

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


class InstructionForm(Form):
    def read(self, cells: Cells) -> Row:
        row = super().read(cells)
        return {"prompt": row["instruction"], "completion": row["output"]}


class QuestionForm(Form):
    def read(self, cells: Cells) -> Row:
        listed = from_json(cells.get("prompt"))
        is_chat = isinstance(listed, list) and listed and isinstance(listed[0], dict) and "role" in listed[0]
        row = super().read(cells | {"prompt": listed} if is_chat else cells)
        # In a whole conversation, the last answer is the one to expect.
        if isinstance(row["prompt"], list) and len(row["prompt"]) > 1 and row["prompt"][-1]["role"] == "assistant":
            row["answer"] = row["prompt"].pop()["content"]
        if not is_blank(answer := cells.get("answer")):
            row["answer"] = as_text("answer", answer if isinstance(answer, str) else json.dumps(answer, default=str))
        return row


# The forms that each objective takes, under the names that the parameter datasetFormat has for them.
FORMS: dict[str, dict[str, Form]] = {
    "sft": {
        "text": Form({"text": as_text}, optional=()),
        "prompt": Form({"prompt": as_turns, "completion": as_answer}, (*AROUND_A_PROMPT, "reasoning")),
        "messages": Form({"messages": as_conversation}, ("system", "history", "tools")),
        "instruction": InstructionForm({"instruction": as_text, "output": as_text}, (*AROUND_A_PROMPT, "reasoning")),
    },
    "dpo": {
        "preference": Form(
            {"chosen": as_answer, "rejected": as_answer},
            ("prompt", *AROUND_A_PROMPT),
            # In ShareGPT's form of a preference, the conversation is what the two answers follow.
            names={"prompt": (*NAMES["prompt"], "conversations")},
        ),
    },
    "kto": {
        "feedback": Form(
            {"completion": as_answer, "label": as_verdict},
            ("prompt", *AROUND_A_PROMPT, "reasoning"),
            # A whole conversation can stand for the prompt and the answer.
            names={"completion": (*ANSWERS, *NAMES["messages"])},
        ),
    },
    "grpo": {
        "question": QuestionForm(
            {"prompt": as_turns},
            ("answer", *AROUND_A_PROMPT),
            names={"prompt": (*NAMES["prompt"], *NAMES["messages"]), "answer": ("answer", "ground_truth", *ANSWERS)},
        ),
    },
}


def forms_of(objective: str | None) -> dict[str, Form]:
    """Returns the forms of rows that an objective takes, or those of all objectives if none is named."""
    return {name: form for owner in ([objective] if objective else FORMS) for name, form in FORMS[owner].items()}


def objective_taking(form: str) -> str:
    return next(objective for objective, forms in FORMS.items() if form in forms)
