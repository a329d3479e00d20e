"""Reads one data file into records, a little at a time, with every cell just as it was written."""

import csv
import glob
import gzip
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

from datasets import ClassLabel, IterableDataset

from trainer import scratch
from trainer.data.cells import Record
from trainer.data.csvfile import HEADER_LINES, find_header, read_csv
from trainer.data.jsonfile import STARTS_AS_JSON, read_json
from trainer.report import Failure, causes

ENDINGS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".txt")
# The trainer's image has no library that reads these.
SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
# A text file with no blank lines is read in rows of about this many characters.
PARAGRAPH_CHARACTERS = 2**14
SNIFFED_CHARACTERS = 2**16


def ending_of(path: Path) -> str:
    """Looks through ".gz". A name with no other ending counts as ".txt", whose content says what it is."""
    if path.suffix.lower() != ".gz":
        return path.suffix.lower()
    return Path(path.stem).suffix.lower() or ".txt"


def why_unread(path: Path) -> str:
    if ending_of(path) in SPREADSHEETS:
        return "it is a spreadsheet; save each sheet as CSV (in Excel: File, Save As, CSV UTF-8)"
    if ending_of(path) in (".zip", ".tar", ".tgz"):
        return "it is an archive; unpack it"
    return f"a data file's name ends in one of {', '.join(ENDINGS)}, and .gz may follow"


def read_stream(name: str, stream: Any) -> Iterator[Record]:
    """Reads a dataset of the `datasets` library, which stores a class as a number. Its name is what it means."""
    classes = {column: kind.names for column, kind in (stream.features or {}).items() if isinstance(kind, ClassLabel)}
    for number, row in enumerate(stream, 1):
        for column, names in classes.items():
            row[column] = None if row[column] in (None, -1) else names[row[column]]
        yield f"{name} row {number}", list(row.items())


def read_paragraphs(file: TextIO, name: str) -> Iterator[Record]:
    text, start, number = "", 1, 1
    while True:
        line = file.readline(PARAGRAPH_CHARACTERS)
        # Part of a very long line can be blank too, and is then no end of a paragraph.
        ends = not line or (not line.strip() and text[-1:] in "\n" and line.endswith("\n"))
        text, number = text if ends else text + line, number + line.endswith("\n")
        if ends or len(text) >= PARAGRAPH_CHARACTERS:
            if text.strip():
                yield f"{name} line {start}", [("text", text.removesuffix("\n"))]
            text, start = "", number
        if not line:
            return


@dataclass
class DataFile:
    path: Path
    # The names that mark a row as a table's header. With None, a file is taken to be just what its ending says.
    column_names: Collection[str] | None

    @cached_property
    def kind(self) -> str:
        """Is "json", "table", "parquet" or "text"."""
        ending = ending_of(self.path)
        if ending in (".jsonl", ".ndjson", ".json", ".parquet"):
            return "parquet" if ending == ".parquet" else "json"
        if self.column_names is not None:
            # Bytes that are not UTF-8 are refused once the file is read. A licence beside the data never is read.
            with self.explaining_errors(), self.open("rt", encoding="utf-8-sig", errors="replace") as file:
                start = file.read(SNIFFED_CHARACTERS)
            if STARTS_AS_JSON.match(start):
                return "json"
            header = find_header(start.split("\n")[:HEADER_LINES], ",;\t", self.column_names)
            # Further down in a text, a line such as "input, output" is more likely to be a part of it.
            if header.known_names > 1 and header.known_names * 2 >= header.width and header.line < 3:
                return "table"
        return "text" if ending == ".txt" else "table"

    @property
    def is_compressed(self) -> bool:
        return self.path.suffix.lower() == ".gz"

    def open(self, mode: str, **options: Any) -> Any:
        return (gzip.open if self.is_compressed else open)(self.path, mode, **options)

    def records(self, note: Callable[[str], None]) -> Iterator[Record]:
        name = self.path.name
        with self.explaining_errors():
            if self.kind == "parquet":
                yield from self.read_parquet() if self.path.stat().st_size else ()
                return
            with self.open("rt", encoding="utf-8-sig", newline="" if self.kind == "table" else None) as file:
                if self.kind == "table":
                    separators = "\t,;" if ending_of(self.path) == ".tsv" else ",;\t"
                    yield from read_csv(file, name, separators, self.column_names, note)
                else:
                    yield from (read_json if self.kind == "json" else read_paragraphs)(file, name)

    def read_parquet(self) -> Iterator[Record]:
        path = self.path.absolute()
        # Parquet is read from its end, which a compressed stream can't jump to.
        if self.is_compressed:
            path = scratch.new_file()
            with self.open("rb") as packed, path.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
        options = {"batch_size": 1024, "cache_dir": str(scratch.folder())}
        return read_stream(self.path.name, IterableDataset.from_parquet(glob.escape(str(path)), **options))

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except Failure:
            raise
        except Exception as error:
            cause = causes(error)[-1]
            if isinstance(cause, UnicodeError):
                message = f"is not UTF-8 text ({cause}); save it as UTF-8 (in Excel: CSV UTF-8)"
            elif isinstance(cause, OSError) and cause.errno:
                # The volume failed and the file may be fine, so the error passes through and the run is retried.
                raise
            elif isinstance(cause, csv.Error):
                message = (
                    f"is not well-formed CSV ({cause}); the header must name every column, and a cell that "
                    'holds a separator or a quote must be in quotes, with each " doubled'
                )
            else:
                message = f"can't be read as {self.path.suffix[1:]} ({cause}); export it again"
            raise Failure("BadDataset", f"{self.path.name} {message}") from error
