"""Finds a run's dataset and reads its rows."""

import contextlib
import difflib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

import datasets
from datasets.exceptions import DatasetNotFoundError

from trainer import scratch
from trainer.checkpoints import Checkpoints
from trainer.data.cells import Record
from trainer.data.convert import Converter, Source
from trainer.data.files import ENDINGS, SPREADSHEETS, DataFile, ending_of, read_stream, why_unread
from trainer.data.first_format import files_it_held_out
from trainer.data.record import column_names
from trainer.data.rows import LocatedRow, Rows, Rules, StoredRows
from trainer.data.splits import held_out_files, held_out_words, hold_out
from trainer.parameters import Parameters
from trainer.report import Failure, quote
from trainer.settings import Settings

GIB = 2**30
MAX_BYTES = 50 * GIB
TOO_LARGE = f"is over the limit of {MAX_BYTES // GIB} GiB"
# The rows and their tokens take about this many times a text file's size on the pod's disk.
DISK_PER_BYTE = 3


def visible_files(folder: Path) -> list[Path]:
    # Skipping hidden files also skips the second copy of a ConfigMap that the kubelet keeps under ..data.
    paths = (path for path in folder.rglob("*") if not any(p.startswith(".") for p in path.relative_to(folder).parts))
    return sorted(path for path in paths if path.is_file())


def within_limit(rows: Iterable[LocatedRow], room: float) -> Iterator[LocatedRow]:
    """For a compressed file, a Parquet file or a dataset on Hugging Face, the size is only known as the rows arrive."""
    size, limit = 0, min(MAX_BYTES, room)
    for count, row in enumerate(rows):
        if (size := size + len(str(row[1]))) > limit:
            problem = (
                TOO_LARGE if size > MAX_BYTES else "won't fit the node's disk, whose size is the pool's diskSizeGb"
            )
            raise Failure("BadDataset", f"the dataset {problem}; set maxRows to {count} or less")
        yield row


def read_sources(converter: Converter, training: list[Source], held_out: list[Source]) -> None:
    rows = converter.rows
    # A run that an earlier release began has shown that its rows fit.
    room = shutil.disk_usage(scratch.folder()).free / DISK_PER_BYTE if converter.reader.is_current else MAX_BYTES
    rows.train = StoredRows(within_limit(converter.convert(training), room))
    rows.held_out = StoredRows(within_limit((row for one in held_out for row in converter.convert([one])), room))
    rows.running_text = rows.form == "text" and training[0].are_paragraphs
    if converter.empty_rows:
        rows.note(f"{converter.empty_rows} empty row(s) are skipped")
    for note in converter.answers.notes(rows):
        rows.note(note)


def data_files(paths: dict[str, Path], parameters: Parameters, rules: Rules, rows: Rows) -> dict[str, DataFile]:
    """Returns the files that have the rows, and notes why each other file is not read."""
    is_current = rules is Rules.CURRENT
    names = column_names(parameters) if is_current else None
    files, unread = {}, {}
    for name, path in paths.items():
        if (ending_of(path) if is_current else path.suffix.lower()) not in ENDINGS:
            unread[name] = why_unread(path)
        elif path.suffix.lower() == ".gz" and name[:-3] in paths:
            unread[name] = f"{name[:-3]} is read in its place"
        else:
            files[name] = DataFile(path, names)
    # Beside files with columns, a text file is a licence or a description.
    has_sheet = is_current and any(ending_of(path) in SPREADSHEETS for path in paths.values())
    if has_sheet or any(file.kind != "text" for file in files.values()):
        unread |= {name: "other files have the rows" for name, file in files.items() if file.kind == "text"}
    reasons = [f"{name} is not read: {why}" for name, why in unread.items() if paths[name].suffix != ".py"]
    if paths.keys() <= unread.keys():
        raise Failure("BadDataset", "\n".join(reasons[:10]) or f"found no data file; {why_unread(Path())}")
    for reason in reasons:
        rows.note(reason)
    return {name: file for name, file in files.items() if name not in unread}


def require_room(name: str, size: int, parameters: Parameters) -> None:
    if size > MAX_BYTES:
        raise Failure("BadDataset", f"{name} {TOO_LARGE}; use a part of it")
    free = shutil.disk_usage(scratch.folder()).free
    if DISK_PER_BYTE * size > free and not parameters.maxRows:
        raise Failure(
            "BadDataset",
            f"{name} needs about {DISK_PER_BYTE * size / GIB:.1f} GiB of disk once it is tokenized, and the node has "
            f"{free / GIB:.1f} free; raise the pool's diskSizeGb, or set maxRows",
        )


def read_path(path: Path, objective: str | None, parameters: Parameters, rules: Rules = Rules.CURRENT) -> Rows:
    paths = {str(file.relative_to(path)): file for file in visible_files(path)} if path.is_dir() else {path.name: path}
    rows = Rows(rules=rules)
    files = data_files(paths, parameters, rules, rows)
    require_room(path.name, sum(paths[name].stat().st_size for name in files), parameters)
    held_out = (files_it_held_out if rules is Rules.FIRST else held_out_files)(list(files))
    training = [name for name in files if name not in held_out]
    for name in files:
        if name in held_out:
            rows.note(f"{name} is held out, not trained on")
        elif len(files) > 1 and held_out_words(name):
            rows.note(f"{name} is trained on, though it is named like a file to hold out")
    sources = {name: Source(file.records(rows.note), file.kind == "text") for name, file in files.items()}
    converter = Converter(rows, objective, parameters, rules)
    read_sources(converter, [sources[name] for name in training], [sources[name] for name in held_out])
    if not rows.train:
        raise Failure("BadDataset", f"there are no rows in {', '.join(training)}; add some")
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
    yield from read_stream(name, stream)


def local_path(settings: Settings) -> Path | None:
    """Returns the dataset's ConfigMap, file or folder, unless it is on Hugging Face."""
    if settings.config_map_dir and visible_files(settings.config_map_dir):
        return settings.config_map_dir
    return settings.on_volume(os.path.join("datasets", settings.dataset_name.removeprefix("datasets/")))


def read_named(settings: Settings, parameters: Parameters, rules: Rules = Rules.CURRENT) -> Rows:
    name = settings.dataset_name
    if path := local_path(settings):
        return read_path(path, settings.objective, parameters, rules)
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and ending_of(Path(name)) not in (*ENDINGS, *SPREADSHEETS):
        rows = Rows(rules=rules)
        read_sources(
            Converter(rows, settings.objective, parameters, rules), [Source(hub_records(name, parameters))], []
        )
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


def rows_of_run(settings: Settings, parameters: Parameters) -> Rows:
    """A run can only resume on the rows that it began with, so it keeps the rules by which it read them.

    A checkpoint of the first two releases does not say which those were, so each is tried.
    """
    checkpoints = Checkpoints(settings.checkpoint_dir, "")
    if checkpoints.complete_steps():
        number = checkpoints.newest_format()
        for rules in [Rules(number)] if number else reversed(Rules):
            with contextlib.suppress(Failure):
                rows = read_named(settings, parameters, rules)
                hold_out(rows, parameters)
                if not Checkpoints(settings.checkpoint_dir, rows.train.fingerprint).trained_on_other_rows():
                    return rows
                for part in rows.train.parts + rows.held_out.parts:
                    part.unlink()
    rows = read_named(settings, parameters)
    hold_out(rows, parameters)
    return rows
