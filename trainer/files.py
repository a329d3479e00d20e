"""Reads one data file into records, a little at a time, with every cell just as it was written."""

import csv
import glob
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from datasets import ClassLabel, IterableDataset

from trainer import scratch
from trainer.cells import MAX_ROW_BYTES, Record
from trainer.jsonfile import read_json
from trainer.report import Failure, causes

# A text file with no blank lines is read in rows of about this many characters.
PARAGRAPH_CHARACTERS = 2**14


def read_csv(path: Path) -> Iterator[Record]:
    csv.field_size_limit(MAX_ROW_BYTES)
    with path.open(encoding="utf-8-sig", newline="") as file:
        first_line = next((line for line in file if line.strip()), "")
        file.seek(0)
        separator = max("\t,;" if path.suffix.lower() == ".tsv" else ",;\t", key=first_line.count)
        table = csv.reader(file, delimiter=separator, skipinitialspace=f"{separator} " in first_line, strict=True)
        lines = ([cell.replace("\r\n", "\n") for cell in cells] for cells in table)
        filled = ((number, cells) for number, cells in enumerate(lines, 1) if "".join(cells).strip())
        _, header = next(filled, (0, []))
        for number, cells in filled:
            if cells == header:
                raise Failure("BadDataset", f"{path.name} row {number} repeats the header; delete it")
            if len(cells) > len(header):
                raise csv.Error(f"row {number} has {len(cells)} cells, and the header has {len(header)}")
            yield f"{path.name} row {number}", list(zip_longest(header, cells, fillvalue=""))


def read_stream(name: str, stream: Any) -> Iterator[Record]:
    """Reads a dataset of the `datasets` library, which stores a class as a number. Its name is what it means."""
    classes = {column: kind.names for column, kind in (stream.features or {}).items() if isinstance(kind, ClassLabel)}
    for number, row in enumerate(stream, 1):
        for column, names in classes.items():
            row[column] = None if row[column] in (None, -1) else names[row[column]]
        yield f"{name} row {number}", list(row.items())


def read_parquet(path: Path) -> Iterator[Record]:
    options = {"batch_size": 1024, "cache_dir": str(scratch.folder())}
    return read_stream(path.name, IterableDataset.from_parquet(glob.escape(str(path.absolute())), **options))


def read_paragraphs(path: Path) -> Iterator[Record]:
    with path.open(encoding="utf-8-sig") as file:
        text, start, number = "", 1, 1
        while True:
            line = file.readline(PARAGRAPH_CHARACTERS)
            # Part of a very long line can be blank too, and is then no end of a paragraph.
            ends = not line or (not line.strip() and text[-1:] in "\n" and line.endswith("\n"))
            text, number = text if ends else text + line, number + line.endswith("\n")
            if ends or len(text) >= PARAGRAPH_CHARACTERS:
                if text.strip():
                    yield f"{path.name} line {start}", [("text", text.removesuffix("\n"))]
                text, start = "", number
            if not line:
                return


READERS = {
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".json": read_json,
    ".csv": read_csv,
    ".tsv": read_csv,
    ".parquet": read_parquet,
    ".txt": read_paragraphs,
}


def read_file(path: Path) -> Iterator[Record]:
    reader = READERS[path.suffix.lower()]
    try:
        yield from reader(path) if path.stat().st_size else ()
    except Failure:
        raise
    except Exception as error:
        cause = causes(error)[-1]
        if isinstance(cause, UnicodeError):
            message = f"is not UTF-8 text ({cause}); save it as UTF-8 (in Excel: CSV UTF-8)"
        elif isinstance(cause, OSError) and cause.errno:
            # The volume failed and the file may be fine, so the error passes through and the run is retried.
            raise
        elif reader is read_csv:
            message = (
                f"is not well-formed CSV ({cause}); the first line must name every column, and a cell that "
                'holds a separator or a quote must be in quotes, with each " doubled'
            )
        else:
            message = f"can't be read as {path.suffix[1:]} ({cause}); export it again"
        raise Failure("BadDataset", f"{path.name} {message}") from error
