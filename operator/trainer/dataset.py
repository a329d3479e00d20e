"""Finds a run's dataset, reads its rows, and sets some aside to measure the result on."""

import difflib
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import datasets
from datasets.exceptions import DatasetNotFoundError

from trainer.checkpoints import Checkpoints
from trainer.files import MAX_BYTES, READERS, Record, read_file
from trainer.parameters import Parameters
from trainer.report import Failure, quote, say
from trainer.rows import Row, find_form, fold, is_blank, to_row, unused
from trainer.settings import Settings
from trainer.splits import Split, held_out_by_earlier_releases, held_out_files, held_out_words

MAX_HELD_OUT_ROWS = 500
MAX_PROBLEMS = 10
TOO_LARGE = f"is over the limit of {MAX_BYTES // 2**20} MiB"


@dataclass
class Rows:
    """Each row comes with where it was found. Notes name all that was left out or changed."""

    form: str = ""
    train: list[tuple[str, Row]] = field(default_factory=list)
    held_out: list[tuple[str, Row]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
            say(f"note: {text}")

    def fingerprint(self) -> str:
        return hashlib.sha256(b"".join(digest(row) for _, row in self.train)).hexdigest()[:16]


def digest(row: Row, seed: int = 0) -> bytes:
    return hashlib.sha256(json.dumps([seed, row]).encode()).digest()


def visible_files(folder: Path) -> list[Path]:
    # Hidden ones include the kubelet's second copy of a ConfigMap, under ..data.
    paths = (path for path in folder.rglob("*") if not any(p.startswith(".") for p in path.relative_to(folder).parts))
    return sorted(path for path in paths if path.is_file())


def convert(
    records: Iterable[Record], rows: Rows, objective: str | None, parameters: Parameters
) -> list[tuple[str, Row]]:
    converted: list[tuple[str, Row]] = []
    problems, size = [], 0
    for where, pairs in records:
        if parameters.maxRows and len(converted) == parameters.maxRows:
            rows.note(f"rows after the first {parameters.maxRows} are left out (maxRows)")
            break
        try:
            cells = fold(pairs)
            rows.form = rows.form or find_form(list(cells), objective, parameters.datasetFormat)
            if not is_blank(cells.get("")) and pairs[0][0].strip():
                raise ValueError(f"{quote(cells[''])} is in a column with no name; name it, or quote the cell before")
            row = to_row(cells, rows.form)
        except ValueError as error:
            problems.append(f"{where}: {error}")
            if not rows.form or len(problems) == MAX_PROBLEMS:
                break
            continue
        for what in unused(cells, rows.form):
            rows.note(f"{what} is not used")
        converted.append((where, row))
        if (size := size + len(str(row))) > MAX_BYTES:
            raise Failure("BadDataset", f"the dataset {TOO_LARGE}; set maxRows to {len(converted) - 1} or less")
    if problems:
        raise Failure("BadDataset", "\n".join(problems))
    return converted


def read_path(path: Path, objective: str | None, parameters: Parameters, split: Split = held_out_files) -> Rows:
    rows = Rows()
    names = {file: str(file.relative_to(path)) for file in visible_files(path)} if path.is_dir() else {path: path.name}
    files = [file for file in names if file.suffix.lower() in READERS]
    if not files:
        found = ", ".join(list(names.values())[:10]) or "nothing"
        raise Failure("BadDataset", f"found {found}, but a data file's name ends in one of {', '.join(READERS)}")
    if sum(file.stat().st_size for file in files) > MAX_BYTES:
        raise Failure("BadDataset", f"{path.name} {TOO_LARGE}; use a part of it")
    for file in sorted(names.keys() - files):
        rows.note(f"{names[file]} is not read: its name ends in none of {', '.join(READERS)}")

    held_out_names = set(split([names[file] for file in files]))
    held_out = [file for file in files if names[file] in held_out_names]
    for file in files:
        if len(files) > 1 and names[file] not in held_out_names and held_out_words(names[file]):
            rows.note(f"{names[file]} is trained on, though it is named like a file to hold out")
    records = (record for file in files if file not in held_out for record in read_file(file))
    rows.train = convert(records, rows, objective, parameters)
    if not rows.train:
        raise Failure("BadDataset", f"there are no rows in {', '.join(names[file] for file in files)}; add some")
    for file in held_out:
        rows.note(f"{names[file]} is held out, not trained on")
        rows.held_out += convert(read_file(file), rows, objective, parameters)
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
    """Chooses by content, so that every attempt agrees and no row's twin is trained on."""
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
    for split in (held_out_files, held_out_by_earlier_releases):
        rows = read_named(settings, parameters, split)
        hold_out(rows, parameters)
        if not Checkpoints(settings.output_dir / "checkpoints", rows.fingerprint()).are_of_other_rows():
            break
    return rows
