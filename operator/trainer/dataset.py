"""Finds a run's dataset, reads its rows, and sets some aside to measure the result on."""

import difflib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import datasets
from datasets.exceptions import DatasetNotFoundError

from trainer.checkpoints import Checkpoints
from trainer.files import MAX_BYTES, READERS, Record, read_file
from trainer.objective import forms_of, objective_taking
from trainer.parameters import Parameters
from trainer.report import Failure, quote
from trainer.rows import LocatedRow, Rows, cells_by_column, digest, is_blank
from trainer.settings import Settings
from trainer.splits import Split, held_out_by_earlier_releases, held_out_files, held_out_words

MAX_HELD_OUT_ROWS = 500
MAX_PROBLEMS = 10
TOO_LARGE = f"is over the limit of {MAX_BYTES // 2**20} MiB"


def visible_files(folder: Path) -> list[Path]:
    # Skipping hidden files also skips the second copy of a ConfigMap that the kubelet keeps under ..data.
    paths = (path for path in folder.rglob("*") if not any(p.startswith(".") for p in path.relative_to(folder).parts))
    return sorted(path for path in paths if path.is_file())


def find_form(columns: list[str], objective: str | None, chosen_form: str) -> str:
    """Returns the name of the one form that the columns fit. With no objective, every objective's forms are tried."""
    fitting = [name for name, form in forms_of(None).items() if form.required.keys() <= set(columns)]
    allowed = forms_of(objective)
    if chosen_form not in ("auto", *allowed):
        raise ValueError(f"datasetFormat {chosen_form} does not go with objective {objective}; change one of them")
    wanted = list(allowed) if chosen_form == "auto" else [chosen_form]
    matches = [form for form in fitting if form in wanted]
    if len(matches) == 1:
        return matches[0]
    found = ", ".join(map(quote, columns)) or "none"
    if matches:
        raise ValueError(
            f"the columns ({found}) fit {' and '.join(matches)}; pick one with the parameter datasetFormat"
        )
    needs = ", or ".join(" and ".join(allowed[form].required) for form in wanted)
    if fitting and chosen_form == "auto":
        remedy = f"these need objective {objective_taking(fitting[0])}"
    else:
        remedy = "add or rename them (a CSV's first line must be its header)"
    raise ValueError(f"the columns are {found}, but the trainer needs {needs}; {remedy}")


def convert(records: Iterable[Record], rows: Rows, objective: str | None, parameters: Parameters) -> list[LocatedRow]:
    converted: list[LocatedRow] = []
    problems, size, forms = [], 0, forms_of(objective)
    for where, pairs in records:
        if parameters.maxRows and len(converted) == parameters.maxRows:
            rows.note(f"rows after the first {parameters.maxRows} are left out (maxRows)")
            break
        try:
            cells = cells_by_column(pairs)
            rows.form = rows.form or find_form(list(cells), objective, parameters.datasetFormat)
            if not is_blank(cells.get("")) and pairs[0][0].strip():
                raise ValueError(f"{quote(cells[''])} is in a column with no name; name it, or quote the cell before")
            row = forms[rows.form].to_row(cells)
        except ValueError as error:
            problems.append(f"{where}: {error}")
            if not rows.form or len(problems) == MAX_PROBLEMS:
                break
            continue
        for what in forms[rows.form].unused(cells):
            rows.note(f"{what} is not used")
        converted.append((where, row))
        if (size := size + len(str(row))) > MAX_BYTES:
            raise Failure("BadDataset", f"the dataset {TOO_LARGE}; set maxRows to {len(converted) - 1} or less")
    if problems:
        raise Failure("BadDataset", "\n".join(problems))
    return converted


def read_path(path: Path, objective: str | None, parameters: Parameters, split: Split = held_out_files) -> Rows:
    rows = Rows()
    paths = {str(file.relative_to(path)): file for file in visible_files(path)} if path.is_dir() else {path.name: path}
    files = [name for name in paths if paths[name].suffix.lower() in READERS]
    if not files:
        found = ", ".join(list(paths)[:10]) or "nothing"
        raise Failure("BadDataset", f"found {found}, but a data file's name ends in one of {', '.join(READERS)}")
    if sum(paths[name].stat().st_size for name in files) > MAX_BYTES:
        raise Failure("BadDataset", f"{path.name} {TOO_LARGE}; use a part of it")
    for name in sorted(paths.keys() - files, key=Path):
        rows.note(f"{name} is not read: its name ends in none of {', '.join(READERS)}")

    held_out = split(files)
    training = [name for name in files if name not in held_out]
    for name in training:
        if len(files) > 1 and held_out_words(name):
            rows.note(f"{name} is trained on, though it is named like a file to hold out")
    records = (record for name in training for record in read_file(paths[name]))
    rows.train = convert(records, rows, objective, parameters)
    if not rows.train:
        raise Failure("BadDataset", f"there are no rows in {', '.join(files)}; add some")
    for name in held_out:
        rows.note(f"{name} is held out, not trained on")
        rows.held_out += convert(read_file(paths[name]), rows, objective, parameters)
    return rows


def hub_records(name: str, parameters: Parameters) -> Iterator[Record]:
    try:
        stream = datasets.load_dataset(
            name, parameters.datasetConfig or None, split=parameters.datasetSplit, streaming=True
        )
    except (DatasetNotFoundError, FileNotFoundError) as error:
        if "Couldn't reach" in str(error) or "Internet connection" in str(error):
            raise
        raise Failure(
            "BadDataset",
            f"{quote(name)} is not under datasets/ on the volume, and Hugging Face says: {error} "
            "Check the name; a private or gated dataset needs the stack's hfToken",
        ) from error
    except (ValueError, RuntimeError) as error:
        raise Failure("BadDataset", f"{name}: {error} (see the parameters datasetConfig and datasetSplit)") from error
    for number, row in enumerate(stream, 1):
        yield f"{name} row {number}", list(row.items())


def read_named(settings: Settings, parameters: Parameters, split: Split = held_out_files) -> Rows:
    name = settings.dataset_name
    if settings.config_map_dir and visible_files(settings.config_map_dir):
        return read_path(settings.config_map_dir, settings.objective, parameters, split)
    if path := settings.on_volume(os.path.join("datasets", name.removeprefix("datasets/"))):
        return read_path(path, settings.objective, parameters, split)
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and Path(name).suffix.lower() not in READERS:
        rows = Rows()
        rows.train = convert(hub_records(name, parameters), rows, settings.objective, parameters)
        if not rows.train:
            raise Failure("BadDataset", f"{name} has no rows in {parameters.datasetSplit}; set another datasetSplit")
        return rows
    folder = settings.volume_dir / "datasets"
    close = difflib.get_close_matches(name, [str(file.relative_to(folder)) for file in visible_files(folder)], n=1)
    raise Failure(
        "BadDataset",
        f"dataSetName {quote(name)} is not a ConfigMap in this namespace, a path under datasets/ on the volume, or a "
        "Hugging Face id (owner/name); " + (f"did you mean {close[0]}?" if close else "upload it, or check the name"),
    )


def hold_out(rows: Rows, parameters: Parameters) -> None:
    """Rows are chosen by a hash of their content, so every attempt picks the same ones, with all their duplicates."""
    if rows.held_out or not parameters.heldOutFraction:
        return
    keys = [digest(row, parameters.seed) for _, row in rows.train]
    distinct = sorted(set(keys))
    if len(distinct) < 2:
        raise Failure(
            "BadDataset", "it takes two different rows to hold one out; add rows, or set heldOutFraction to 0"
        )
    count = min(max(round(len(distinct) * parameters.heldOutFraction), 1), MAX_HELD_OUT_ROWS)
    chosen = set(distinct[:count])
    rows.held_out = [row for row, key in zip(rows.train, keys, strict=True) if key in chosen]
    rows.train = [row for row, key in zip(rows.train, keys, strict=True) if key not in chosen]


def rows_of_run(settings: Settings, parameters: Parameters) -> Rows:
    """If the run's checkpoints don't match today's choice of held-out files, earlier releases' choice is tried."""
    for split in (held_out_files, held_out_by_earlier_releases):
        rows = read_named(settings, parameters, split)
        hold_out(rows, parameters)
        if not Checkpoints(settings.checkpoint_dir, rows.fingerprint()).trained_on_other_rows():
            break
    return rows
