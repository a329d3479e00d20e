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
from trainer.cells import Record
from trainer.checkpoints import Checkpoints
from trainer.convert import Converter
from trainer.files import READERS, read_file, read_stream
from trainer.parameters import Parameters
from trainer.report import Failure, quote
from trainer.rows import LocatedRow, Rows, StoredRows
from trainer.settings import Settings
from trainer.splits import held_out_by_earlier_releases, held_out_files, held_out_words, hold_out

GIB = 2**30
MAX_BYTES = 50 * GIB
TOO_LARGE = f"is over the limit of {MAX_BYTES // GIB} GiB"
# The rows and their tokens take about this many times a text file's size on the pod's disk.
DISK_PER_BYTE = 3


def visible_files(folder: Path) -> list[Path]:
    # Skipping hidden files also skips the second copy of a ConfigMap that the kubelet keeps under ..data.
    paths = (path for path in folder.rglob("*") if not any(p.startswith(".") for p in path.relative_to(folder).parts))
    return sorted(path for path in paths if path.is_file())


def within_limit(rows: Iterable[LocatedRow]) -> Iterator[LocatedRow]:
    """For a Parquet file or a dataset on Hugging Face, the size is only known as the rows arrive."""
    size = 0
    for count, row in enumerate(rows):
        if (size := size + len(str(row[1]))) > MAX_BYTES:
            raise Failure("BadDataset", f"the dataset {TOO_LARGE}; set maxRows to {count} or less")
        yield row


def read_records(converter: Converter, training: Iterable[Record], held_out: Iterable[Iterable[Record]]) -> None:
    rows = converter.rows
    rows.train = StoredRows(within_limit(converter.convert(training)))
    rows.held_out = StoredRows(row for records in held_out for row in converter.convert(records))
    if converter.empty_rows:
        rows.note(f"{converter.empty_rows} empty row(s) are skipped")


def data_files(paths: dict[str, Path]) -> list[str]:
    files = [name for name in paths if paths[name].suffix.lower() in READERS]
    if not files:
        found = ", ".join(list(paths)[:10]) or "nothing"
        raise Failure("BadDataset", f"found {found}, but a data file's name ends in one of {', '.join(READERS)}")
    # Beside files with columns, a .txt file is a licence or a description.
    return [name for name in files if paths[name].suffix.lower() != ".txt"] or files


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


def read_path(path: Path, objective: str | None, parameters: Parameters, as_begun: bool = False) -> Rows:
    """With as_begun, the files are split and their columns tolerated as by the release that began the run."""
    paths = {str(file.relative_to(path)): file for file in visible_files(path)} if path.is_dir() else {path.name: path}
    files = data_files(paths)
    require_room(path.name, sum(paths[name].stat().st_size for name in files), parameters)
    rows = Rows(running_text=paths[files[0]].suffix.lower() == ".txt")
    for name in sorted(paths.keys() - files, key=Path):
        if paths[name].suffix.lower() == ".txt":
            rows.note(f"{name} is not read, because other files have the rows")
        elif paths[name].suffix != ".py":
            rows.note(f"{name} is not read: its name ends in none of {', '.join(READERS)}")

    held_out = held_out_by_earlier_releases(files) if as_begun else held_out_files(files)
    training = [name for name in files if name not in held_out]
    for name in files:
        if name in held_out:
            rows.note(f"{name} is held out, not trained on")
        elif len(files) > 1 and held_out_words(name):
            rows.note(f"{name} is trained on, though it is named like a file to hold out")
    records = (record for name in training for record in read_file(paths[name]))
    converter = Converter(rows, objective, parameters, trusting=as_begun)
    read_records(converter, records, (read_file(paths[name]) for name in held_out))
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


def read_named(settings: Settings, parameters: Parameters, as_begun: bool = False) -> Rows:
    name = settings.dataset_name
    if path := local_path(settings):
        return read_path(path, settings.objective, parameters, as_begun)
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and Path(name).suffix.lower() not in READERS:
        rows = Rows()
        read_records(Converter(rows, settings.objective, parameters, as_begun), hub_records(name, parameters), ())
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
    """A run can only resume on the rows that it began with, so for its checkpoints an earlier reading is tried too."""
    if Checkpoints(settings.checkpoint_dir, "").complete_steps():
        for as_begun in (False, True):
            with contextlib.suppress(Failure):
                rows = read_named(settings, parameters, as_begun)
                hold_out(rows, parameters, as_begun)
                if not Checkpoints(settings.checkpoint_dir, rows.train.fingerprint).trained_on_other_rows():
                    return rows
    rows = read_named(settings, parameters)
    hold_out(rows, parameters)
    return rows
