"""Turns a dataset's records into rows of one form. What would change a row's meaning is used, or refused by name."""

from collections.abc import Iterable, Iterator
from typing import Any

from trainer.cells import Cells, Record, as_data, as_text, cells_by_column, is_blank
from trainer.forms import Form
from trainer.messages import LEFT_OUT
from trainer.objective import forms_of, objective_taking
from trainer.parameters import Parameters, items
from trainer.report import Failure, quote
from trainer.rows import LocatedRow, Row, Rows
from trainer.unused import Kind, kind_of

MAX_PROBLEMS = 10
# Where the columns fit several forms, the one that uses most of them is taken.
PRECEDENCE = ("feedback", "preference", "messages", "instruction", "prompt", "text", "question")


def find_form(columns: list[str], objective: str | None, chosen_form: str) -> str:
    """With no objective, every objective's forms are tried."""
    # Any file with a prompt fits GRPO's form, so that one is taken only when it is asked for.
    asked = chosen_form == "question" or objective == "grpo"
    forms = {name: form for name, form in forms_of(None).items() if name != "question" or asked}
    allowed = [name for name in forms_of(objective) if name in forms]
    if chosen_form not in ("auto", *allowed):
        raise ValueError(f"datasetFormat {chosen_form} does not go with objective {objective}; change one of them")
    wanted = allowed if chosen_form == "auto" else [chosen_form]
    fitting = [name for name in dict.fromkeys([*PRECEDENCE, *forms]) if name in forms and forms[name].fits(columns)]
    if matches := [name for name in fitting if name in wanted]:
        return matches[0]
    found = ", ".join(map(quote, columns)) or "none"
    needs = ", or ".join(" and ".join(forms[name].required) for name in wanted)
    remedy = "say which is which with the parameter columns, as in prompt=NAME (a CSV's first line must be its header)"
    if fitting and chosen_form == "auto":
        remedy = f"these need objective {objective_taking(fitting[0])}; or {remedy}"
    raise ValueError(f"the columns are {found}, but the trainer needs {needs}; {remedy}")


def refusal(column: str, kind: Kind, form: str) -> str:
    if kind is Kind.MEDIA:
        return f"the column {quote(column)} holds what a model of text can't see; delete the rows that have it"
    if form == "text":
        ways = f"if it is the answer, set the parameter columns to prompt=text, completion={column}"
    elif column in ("label", "kto_tag", "desirable"):
        ways = "if it marks answers as good or bad, use objective kto"
    else:
        ways = f"say what it holds with the parameter columns, as in input={column}, or pick another datasetFormat"
    return (
        f"the column {quote(column)} has no place in the form {form}, and leaving it out could change what the rows "
        f"teach; {ways}; if it does not matter, add ignore={column} to the parameter columns"
    )


class Converter:
    """One converter reads all of a dataset's files, because they must have the same form."""

    def __init__(self, rows: Rows, objective: str | None, parameters: Parameters, trusting: bool = False) -> None:
        self.rows, self.objective, self.parameters = rows, objective, parameters
        self.forms = forms_of(objective)
        assignments = (item.lower().partition("=") for item in items(parameters.columns))
        self.mapping = [(part.strip(), column.strip()) for part, _, column in assignments]
        self.passes_columns_on = objective == "grpo" and ".py:" in parameters.rewards
        self.tolerated = {Kind.HARMLESS, Kind.DOUBTFUL} if trusting else {Kind.HARMLESS}
        self.empty_rows = 0

    def convert(self, records: Iterable[Record]) -> Iterator[LocatedRow]:
        problems: list[str] = []
        count = 0
        for where, pairs in records:
            if self.parameters.maxRows and count == self.parameters.maxRows:
                self.rows.note(f"rows after the first {self.parameters.maxRows} are left out (maxRows)")
                break
            try:
                row = self.to_row(pairs)
            except ValueError as error:
                problems.append(f"{where}: {error}")
                if not self.rows.form or len(problems) == MAX_PROBLEMS:
                    break
                continue
            if row is None:
                self.empty_rows += 1
            else:
                count += 1
                yield where, row
        if problems:
            raise Failure("BadDataset", "\n".join(problems))

    def renamed(self, cells: Cells) -> Cells:
        """Applies the parameter columns. Several columns that are given for one part are joined."""
        taken: dict[str, list[Any]] = {}
        for part, column in self.mapping:
            if part != "ignore" and column in cells:
                taken.setdefault(part, []).append(cells[column])
        named = {column for _, column in self.mapping}
        kept = {column: cell for column, cell in cells.items() if column not in named}
        for part, values in taken.items():
            if part in kept:
                self.rows.note(f"the column {quote(part)} is not used")
            texts = (as_text(part, value) for value in values if not is_blank(value))
            kept[part] = values[0] if len(values) == 1 else "\n\n".join(texts)
        return kept

    def to_row(self, pairs: list[tuple[str, Any]]) -> Row | None:
        """Returns None for an empty row."""
        original = cells_by_column(pairs)
        if not is_blank(original.get("")) and pairs[0][0].strip():
            raise ValueError(
                f"{quote(original[''])} is in a column with no name; name it, or quote the cell before (a CSV's first "
                "line must be its header)"
            )
        cells = self.renamed(original)
        if not self.rows.form:
            if all(is_blank(cell) for column, cell in cells.items() if column not in ("", "id")) and len(cells) > 1:
                return None
            self.choose_form(original, cells)
        form = self.forms[self.rows.form]
        layout = form.layout(cells)
        used = {part: cells[column] for part, column in layout.items()}
        others = {column: cell for column, cell in cells.items() if column not in layout.values()}
        kinds = (kind_of(column, cell, [], None) for column, cell in others.items())
        if all(map(is_blank, used.values())) and all(kind is Kind.HARMLESS for kind in kinds):
            return None
        row = form.to_row(used)
        for message in (message for turns in row.values() if isinstance(turns, list) for message in turns):
            for key in message.pop(LEFT_OUT, ()):
                self.rows.note(f"the messages' key {quote(key)} is not used")
        self.check_unused(others, cells, list(used.values()), row)
        if self.passes_columns_on:
            row["columns"] = {name.strip(): as_data(cell) for name, cell in pairs if name.strip()}
        return row

    def choose_form(self, original: Cells, cells: Cells) -> None:
        optional = ("ignore", "input", "history", "system", "tools", "reasoning")
        for part, column in self.mapping:
            if column not in original and part not in optional:
                found = ", ".join(map(quote, original))
                raise ValueError(f"the parameter columns names {quote(column)}, but the columns are {found}")
        self.rows.form = find_form(list(cells), self.objective, self.parameters.datasetFormat)

    def check_unused(self, others: Cells, cells: Cells, used: list[Any], row: Row) -> None:
        for column, cell in others.items():
            kind = kind_of(column, cell, used, row)
            # A reward function of the user's own gets every column.
            if self.passes_columns_on and kind is not Kind.MEDIA:
                continue
            if kind not in self.tolerated and not self.passed_over(column, cells):
                raise ValueError(refusal(column, kind, self.rows.form))
            self.rows.note(f"the column {quote(column)} is not used")

    def passed_over(self, column: str, cells: Cells) -> bool:
        """Whether the column belongs to another form that fits, which the user has decided against."""
        rivals: list[Form] = [form for form in self.forms.values() if form.fits(cells)]
        needed = {form.layout(cells)[part] for form in rivals for part in form.required}
        return self.parameters.datasetFormat != "auto" and column in needed
