"""What the first release took from a dataset. A run that it began can only resume on the same rows."""

from typing import Any

from trainer.data.cells import Cells, from_json
from trainer.data.splits import HELD_OUT_WORDS, words

# For each objective and form, the columns that it needed and those that it could have.
FORMS = {
    ("sft", "text"): ({"text"}, set()),
    ("sft", "prompt"): ({"prompt", "completion"}, {"system"}),
    ("sft", "messages"): ({"messages"}, {"system"}),
    ("sft", "instruction"): ({"instruction", "output"}, {"input", "system"}),
    ("dpo", "preference"): ({"chosen", "rejected"}, {"prompt", "system"}),
}


def cells_it_used(cells: Cells, objective: str | None, chosen_form: str) -> Cells:
    for (owner, form), (needed, optional) in FORMS.items():
        if owner == objective and chosen_form in ("auto", form) and needed <= cells.keys():
            used = {column: cell for column, cell in cells.items() if column in needed | optional}
            return {column: bare(from_json(cell) if column == "messages" else cell) for column, cell in used.items()}
    return {}


def bare(cell: Any) -> Any:
    """Of a message, it kept only the role and the content."""
    if isinstance(cell, list):
        return [bare(message) for message in cell]
    if isinstance(cell, dict):
        return {key: value for key, value in cell.items() if key.strip().lower() in ("role", "content")}
    return cell


def files_it_held_out(paths: list[str]) -> list[str]:
    others = [path for path in paths if "train" not in path.lower()]
    return [] if others == paths else [path for path in others if words(path) & HELD_OUT_WORDS]
