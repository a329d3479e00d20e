"""Rewrites a record that was made for another service or library into the trainer's own columns."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from trainer.data.cells import Cells, as_list, cells_by_column, from_json, is_blank
from trainer.data.forms import ANSWERS, NAMES
from trainer.data.messages import ROLE_NAMED
from trainer.data.parts import as_json, fields_of, rewrite_messages, rewrite_tools, text_of
from trainer.data.transcripts import announces_an_answer, turns_in, without_end_tokens
from trainer.report import quote

OTHER_NAMES = {
    "systeminstruction": "system",
    "system_instruction": "system",
    "input_text": "prompt",
    "text_input": "prompt",
    "output_text": "completion",
    "preferred_output": "chosen",
    "preferred_completion": "chosen",
    "non_preferred_output": "rejected",
    "non_preferred_completion": "rejected",
}
REFERENCES = ("reference_answer", "correct_answer", "expected_answer", "references", "reference")
# These say how a request is to be served. No chat template shows them to the model.
REQUEST_SETTINGS = frozenset((
    "parallel_tool_calls", "tool_choice", "toolconfig", "tool_config", "schemaversion", "inferenceconfig",
    "generationconfig", "generation_config", "safetysettings", "safety_settings",
))  # fmt: skip
FOREIGN_COLUMNS = frozenset((*OTHER_NAMES, *REFERENCES, *REQUEST_SETTINGS, "contents", "completions"))
CHATS = frozenset(NAMES["messages"])
SIDES = frozenset((*NAMES["chosen"], *NAMES["rejected"]))
PROMPTS = frozenset(NAMES["prompt"])
MAY_HOLD_TURNS = CHATS | SIDES | PROMPTS | frozenset((*ANSWERS, "history"))
MAY_BE_WRITTEN_OUT = CHATS | SIDES | {"prompt", "completion"}
# A spreadsheet's cell can hold messages only as text. Python's quotes match too, so that they are refused as such.
WRITTEN_MESSAGES = re.compile(
    rf"""\s*\[\s*{{\s*["'](?:(?:content|value|parts)["']\s*:.*?["'])?"""
    rf"""(?:role|from)["']\s*:\s*["'](?:{"|".join(ROLE_NAMED)})["']""",
    re.DOTALL,
)
WRITTEN_PARTS = re.compile(r'\s*(?:\[\s*{\s*"text"|{\s*"parts"|{\s*"role"\s*:\s*"\w+"\s*,\s*"parts")\s*:')


@dataclass(frozen=True)
class Translator:
    objective: str | None
    # Without a chat template, a transcript is learnt as it is written.
    reads_transcripts: bool
    note: Callable[[str], None]

    def translate(self, cells: Cells) -> Cells:
        """Cells that are already in the trainer's own spelling come back as they were."""
        cells = dict(cells)
        for column in ("input", "prompt"):
            # OpenAI's preference has a whole request here, which a CSV holds as JSON.
            request = from_json(cells.get(column)) if "preferred_output" in cells else cells.get(column)
            if isinstance(request, dict) and "messages" in request:
                del cells[column]
                inner = [("prompt" if key == "messages" else key, cell) for key, cell in request.items()]
                cells = cells_by_column([*cells.items(), *inner])
        if not FOREIGN_COLUMNS.isdisjoint(cells):
            self.rename_columns(cells)
        for column, cell in cells.items():
            if isinstance(cell, str):
                if column not in MAY_BE_WRITTEN_OUT:
                    continue
                cell = cells[column] = self.written_turns(column, cell, cells) or cell
            if isinstance(cell, dict) and "parts" in cell:
                cell = [cell]
            if isinstance(cell, list) and column in MAY_HOLD_TURNS:
                cells[column] = rewrite_messages(column, cell)
        if "messages" in cells:
            split_preference(cells)
        elif self.objective == "dpo":
            self.split_pair(cells)
        if "prompt" in cells and self.reads_transcripts:
            self.split_open_transcript(cells)
        if not is_blank(cells.get("system")):
            cells["system"] = system_text(cells["system"])
        if not is_blank(cells.get("tools")):
            cells["tools"] = rewrite_tools(cells["tools"])
        return cells

    def rename_columns(self, cells: Cells) -> None:
        def rename(other: str, ours: str) -> None:
            if other in cells and cells.keys().isdisjoint(NAMES[ours]):
                cells[ours] = cells.pop(other)

        for other, ours in OTHER_NAMES.items():
            rename(other, ours)
        if isinstance(turns := from_json(cells.get("contents")), list) and turns and isinstance(turns[0], dict):
            rename("contents", "messages")
        # Bedrock lists the tools here. Gemini's key of the same name only says when to call them.
        if "tools" not in cells and (tools := fields_of(from_json(cells.get("toolconfig"))).get("tools")):
            cells["tools"] = tools
            del cells["toolconfig"]
        for column in sorted(REQUEST_SETTINGS.intersection(cells)):
            del cells[column]
            self.note(f"the column {quote(column)} is not used")
        if self.objective == "grpo" and cells.keys().isdisjoint((*ANSWERS, "ground_truth")):
            for column in [name for name in REFERENCES if name in cells][:1]:
                cells["answer"] = expected_answer(from_json(cells.pop(column)))

    def written_turns(self, column: str, text: str, cells: Cells) -> list[Any]:
        """Returns the messages that a text holds as JSON or as a transcript. Any other text gives an empty list."""
        if column in CHATS:
            if isinstance(listed := from_json(text), list):
                return listed
            # Beside a question, a dialogue is what the question is about.
            return turns_in(text, known_to_be_a_chat=True) if PROMPTS.isdisjoint(cells) else []
        if not self.reads_transcripts:
            return []
        if WRITTEN_MESSAGES.match(text):
            turns = as_list(column, text, "role and content")
            # A prompt may show a finished chat to be judged, and an answer may be a chat that was asked for.
            is_text = speaker(turns[-1]) == "assistant" if column == "prompt" else speaker(turns[0]) != "assistant"
            if is_text and column not in SIDES:
                return []
        elif column in SIDES:
            prompts = [cell for name, cell in cells.items() if name in PROMPTS or name in CHATS]
            turns = turns_in(text, known_to_be_a_chat=all(map(is_blank, prompts)) and announces_an_answer(text))
            if not turns or not all(is_blank(prompt) or str(prompt).strip() in text for prompt in prompts):
                return []
        else:
            return []
        self.note_turns(column)
        return turns

    def split_open_transcript(self, cells: Cells) -> None:
        """Reads a prompt such as "Human: Hello Assistant:", which stops where the answer is to start."""
        turns = turns_in(cells["prompt"]) if isinstance(cells["prompt"], str) else []
        if turns and turns.pop() == {"role": "assistant", "content": ""} and is_blank(cells.get("input")):
            self.note_turns("prompt")
            cells["prompt"] = turns
            for column in (*ANSWERS, *SIDES):
                if isinstance(cells.get(column), str):
                    cells[column] = without_end_tokens(cells[column])

    def note_turns(self, column: str) -> None:
        self.note(f"the text of {column} is read as the turns of a chat (chatTemplate false keeps it as written)")

    def split_pair(self, cells: Cells) -> None:
        """Alpaca's form of a preference lists both answers in one cell, the better one first."""
        for column in ANSWERS if SIDES.isdisjoint(cells) else ():
            pair = from_json(cells.get(column))
            if isinstance(pair, list) and len(pair) == 2 and all(isinstance(answer, str) for answer in pair):
                del cells[column]
                cells["chosen"], cells["rejected"] = pair
                self.note(f"the first answer in {column} is read as chosen, and the second as rejected")
                return


def speaker(message: Any) -> str | None:
    fields = fields_of(message)
    return ROLE_NAMED.get(str(fields.get("role") or fields.get("from")).lower())


def system_text(cell: Any) -> Any:
    parts = from_json(cell) if isinstance(cell, str) and WRITTEN_PARTS.match(cell) else cell
    if isinstance(parts, dict) and "parts" in parts:
        parts = parts["parts"]
    return text_of("system", parts) if isinstance(parts, list | dict) else cell


def expected_answer(reference: Any) -> Any:
    """Graders are often given an object. If it has one key, that key holds the answer."""
    if isinstance(reference, dict) and len(reference) == 1:
        [reference] = reference.values()
    return as_json(reference) if reference and isinstance(reference, list | dict) else reference


def split_preference(cells: Cells) -> None:
    """Where two answers follow a conversation, makes the columns prompt, chosen and rejected of them."""
    messages = cells["messages"]
    if not isinstance(messages, list) or not messages or not isinstance(messages[-1], dict):
        return
    last = messages[-1]
    if isinstance(candidates := last.get("candidates"), list) and PROMPTS.isdisjoint(cells):
        # Bedrock's last message holds both answers.
        fields = [fields_of(candidate) for candidate in candidates]
        marked: list[tuple[Any, Any]] = [
            (item.get("preferencelabel"), {"content": item.get("content")}) for item in fields
        ]
        cells["prompt"] = cells.pop("messages")[:-1]
        cells |= sides("candidates", marked, "preferenceLabel", "preferred", "non-preferred")
    elif PROMPTS.isdisjoint(cells) and speaker(last) in ("user", "tool"):
        if isinstance(completions := from_json(cells.get("completions")), list):
            # Gemini's answers are in a column of their own.
            fields = [fields_of(completion) for completion in completions]
            marked = [(str(item.get("score")).removesuffix(".0"), item.get("completion")) for item in fields]
            cells |= sides("completions", marked, "score", "1", "0")
            del cells["completions"]
        if not SIDES.isdisjoint(cells):
            cells["prompt"] = cells.pop("messages")


def sides(name: str, marked: list[tuple[Any, Any]], key: str, better: str, worse: str) -> Cells:
    answers = {str(mark): answer for mark, answer in marked if isinstance(answer, dict)}
    if len(marked) != 2 or answers.keys() != {better, worse}:
        raise ValueError(f"{name} must be two answers, one with the {key} {better} and one with {worse}")
    return {
        side: rewrite_messages(name, [answers[mark] | {"role": "assistant"}])
        for side, mark in (("chosen", better), ("rejected", worse))
    }
