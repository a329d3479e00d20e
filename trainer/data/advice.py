"""Finds the settings with which a refused record would be read. Each is tried on the record before it is advised."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from trainer.data.cells import as_text, cells_by_column, from_json, is_blank
from trainer.data.dialects import CHATS
from trainer.data.forms import Form, forms_of
from trainer.data.messages import Unanswered
from trainer.data.plain_text import may_be_a_label
from trainer.data.record import NoForm, OneMessagePerRow, RecordReader, UnusedColumns, mapping_of
from trainer.data.unused import reads_like_prose
from trainer.parameters import OBJECTIVES, Parameters
from trainer.report import quote

OBJECTIVE_ADVICE = {
    "kto": "if the rows mark answers as good or bad, these need objective kto",
    "dpo": "if each row has a chosen answer and then a rejected one, these need objective dpo",
    "sft": "to learn the answers as they are, use objective sft",
    "grpo": "if the model is to find its own answers, use objective grpo, and give it rewards",
}
# The form to suggest columns for, where none fits.
SIMPLEST_FORM = {"dpo": "preference", "kto": "feedback", "grpo": "question"}


class Remedy(NamedTuple):
    words: str
    objective: str | None
    parameters: Parameters


class Adviser:
    def __init__(self, objective: str | None, parameters: Parameters, pairs: list[tuple[str, Any]]) -> None:
        self.objective, self.parameters, self.pairs = objective, parameters, pairs

    def advise(self, problem: ValueError, form: str, is_of_all_rows: bool) -> list[str]:
        """A setting changes how every row is read, so none is advised for a cell that is bad in only some of them."""
        if not is_of_all_rows and not isinstance(problem, UnusedColumns):
            return []
        reader = RecordReader(self.objective, self.parameters, lambda _: None)
        try:
            cells = reader.in_own_terms(cells_by_column(self.pairs))
        except ValueError:
            return []
        layout = reader.forms[form].layout(cells) if form else {}
        if isinstance(problem, OneMessagePerRow):
            remedies = [self.with_columns("to learn each message as plain text", [("ignore", problem.column)])]
            return [remedy.words for remedy in remedies if self.reads(remedy, but_for_columns=True)]
        if isinstance(problem, UnusedColumns):
            remedies = [*self.other_objectives(grpo=False), *self.uses_of(problem.columns, form, layout, cells)]
            # The parameter columns can't name a column that has a comma in its name.
            return [remedy.words for remedy in remedies if self.reads(remedy)] or ["rename or delete it in the file"]
        has_no_answer = isinstance(problem, NoForm | Unanswered) or any(
            is_blank(cells[layout[part]]) for part in ("completion", "output") if part in layout
        )
        objectives = [remedy for remedy in self.other_objectives(has_no_answer) if self.reads(remedy, True)]
        remedies = [*self.guesses(cells, layout)]
        if self.parameters.datasetFormat != "auto":
            remedies.append(self.with_format("to let the columns decide", "auto"))
        advice = [remedy.words for remedy in remedies if self.reads(remedy, isinstance(problem, NoForm))]
        if isinstance(problem, NoForm) and not advice and not objectives:
            advice = [self.how_to_reshape(cells)]
        return [remedy.words for remedy in objectives[:1]] + advice

    def how_to_reshape(self, cells: dict[str, Any]) -> str:
        for column, cell in cells.items():
            if isinstance(cell, list) and cell and isinstance(cell[0], dict):
                return f"if the items of {quote(column)} are the rows, save that list alone"
        return "add a header if there is none, or say which column is which with the parameter columns (prompt=NAME)"

    def is_transcript(self, column: str) -> bool:
        return isinstance(from_json(cells_by_column(self.pairs).get(column)), str)

    def reads(self, remedy: Remedy, but_for_columns: bool = False) -> bool:
        """With but_for_columns, a refusal of spare columns is no obstacle, since it has advice of its own."""
        try:
            return RecordReader(remedy.objective, remedy.parameters, lambda _: None).to_row(self.pairs) is not None
        except ValueError as error:
            return but_for_columns and isinstance(error, UnusedColumns)

    def other_objectives(self, grpo: bool) -> Iterator[Remedy]:
        """GRPO needs nothing but a prompt, so it would read nearly any record."""
        for name in dict.fromkeys([*OBJECTIVE_ADVICE, *OBJECTIVES]):
            if name != self.objective and (grpo or name != "grpo"):
                yield Remedy(OBJECTIVE_ADVICE.get(name, f"these need objective {name}"), name, self.parameters)

    def with_format(self, purpose: str, form: str) -> Remedy:
        words = f"{purpose}, set datasetFormat to {form}"
        return Remedy(words, self.objective, replace(self.parameters, datasetFormat=form))

    def with_columns(self, purpose: str, moves: list[tuple[str, str]]) -> Remedy:
        """Words the parameter's whole new value. `moves` name columns as they are called after its present value."""
        present, moved = mapping_of(self.parameters), {column for _, column in moves}
        mapping = [(part, column) for part, column in present if part not in moved]
        for part, column in moves:
            mapping += [(part, source) for source in [was for now, was in present if now == column] or [column]]
        value = ", ".join(f"{part}={column}" for part, column in mapping)
        return Remedy(f'{purpose}, set columns to "{value}"', self.objective, replace(self.parameters, columns=value))

    def uses_of(self, unused: list[str], form: str, layout: dict[str, str], cells: dict[str, Any]) -> Iterator[Remedy]:
        first, name = unused[0], quote(unused[0])
        ignoring = [("ignore", column) for column in unused]
        if form == "text" or (form == "messages" and self.is_transcript(layout[form])):
            moves = [("prompt", layout[form]), ("completion", first), *ignoring[1:]]
            yield self.with_columns(f"if {name} is the answer to learn", moves)
        elif form == "question" and "answer" not in layout:
            yield self.with_columns(f"if {name} is the expected answer", [("answer", first), *ignoring[1:]])
        if form == "messages" and "system" not in layout and reads_like_prose(str(cells[first])):
            yield self.with_columns(f"if {name} is the system message", [("system", first), *ignoring[1:]])
        elif not isinstance(cells[first], bool):
            # The column that is now the input, or that is named so, keeps its place.
            kept = [(part, column) for part, column in layout.items() if "input" in (part, column)]
            yield self.with_columns(f"if {name} belongs to the prompt", [*kept, ("input", first), *ignoring[1:]])
        yield self.with_format(f"to read only the columns of the form {form}", form)
        yield self.with_columns("to leave it out" if len(unused) == 1 else "to leave them out", ignoring)

    def guesses(self, cells: dict[str, Any], layout: dict[str, str]) -> Iterator[Remedy]:
        prompt, answer = layout.get("prompt", layout.get("instruction")), layout.get("completion", layout.get("output"))
        if prompt and answer and is_blank(cells[prompt]):
            yield self.with_columns("to learn the answers as plain text", [("text", answer)])
        if "text" in layout:
            yield self.with_columns("to learn it as a chat", [("messages", layout["text"])])
        # A name that reads like a sentence is more likely a cell of a file with no header.
        if (layout and "messages" not in layout) or any(map(reads_like_prose, cells)):
            return
        # No form fits, or the messages stop before an answer that may be in another column.
        chats = [("prompt", column) for column in cells if column in CHATS and isinstance(cells[column], list)][:1]
        form = forms_of(None)[SIMPLEST_FORM.get(self.objective or "", "prompt")]
        needed = Form(dict.fromkeys(("prompt", *form.required), as_text), ())
        found = dict(chats) | needed.layout(cells)
        spare = [column for column in cells if column not in found.values() and may_be_a_label(column)]
        spare = [column for column in spare if not is_blank(cells[column])]
        moves = list(chats)
        if "prompt" not in found and spare:
            spare.remove(longest := max(spare, key=lambda column: len(str(cells[column]))))
            moves.append(("prompt", longest))
        moves += zip([part for part in form.required if part not in (*found, "prompt")], spare, strict=False)
        if moves:
            meaning = " and ".join(f"{quote(column)} is the {part}" for part, column in (found | dict(moves)).items())
            yield self.with_columns(f"if {meaning}", moves)
        if len(moves) == 1 and not found:
            yield self.with_columns("to learn it as plain text", [("text", moves[0][1])])

    def for_text_that_is_no_prose(self) -> list[str]:
        as_turns = self.with_columns("to learn its turns through the chat template", [("messages", "text")])
        as_written = self.with_format("to learn it just as it is written", "text")
        return [remedy.words for remedy in (as_turns, as_written) if self.reads(remedy)]
