"""Reads one data file into records, with every cell just as it was written."""

import csv
import glob
import json
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from datasets import Dataset, Features, Value

from trainer.report import Failure, causes, quote

# A row's place in its file, and its (column, cell) pairs. A dict would hide a repeated column, which is an error.
Record = tuple[str, list[tuple[str, Any]]]
MAX_BYTES = 512 * 2**20


def load(reader: Callable[..., Any], path: Path, **options: Any) -> Any:
    # A fresh cache is used, because `datasets` would return stale rows for a changed file with an unchanged timestamp.
    with tempfile.TemporaryDirectory() as cache:
        return reader(glob.escape(str(path.absolute())), cache_dir=cache, keep_in_memory=True, **options)


def read_text(path: Path) -> str:
    return str(load(Dataset.from_text, path, sample_by="document", encoding="utf-8-sig")[0]["text"])


class JSONObject(dict[str, Any]):
    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def read_json(path: Path) -> Iterator[Record]:
    """Takes JSON Lines or a list, whatever the file is called.

    The JSON reader of `datasets` is avoided, because it guesses types and would turn "2024-05-01" into a timestamp.
    """
    text = read_text(path)
    decoder = json.JSONDecoder(object_pairs_hook=JSONObject, parse_int=str, parse_float=str)
    next_value = re.compile(r"[^\s\ufeff]")
    line, counted, end = 1, 0, 0
    while found := next_value.search(text, end):
        line += text.count("\n", counted, found.start())
        counted = found.start()
        try:
            value, end = decoder.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            near = quote(text[max(error.pos - 15, counted) : error.pos + 15])
            raise Failure(
                "BadDataset",
                f"{path.name}: the JSON that starts on line {line} is broken at line {error.lineno}, column "
                f"{error.colno} ({error.msg}, near {near}); write one object on each line, or one list of objects, "
                "with no comments or trailing commas",
            ) from None
        for index, item in enumerate(value if isinstance(value, list) else [value], 1):
            where = f"{path.name} line {line}" + (f" item {index}" if isinstance(value, list) else "")
            if not isinstance(item, JSONObject):
                raise Failure("BadDataset", f'{where}: {quote(item)} is not an object; write it as {{"text": ...}}')
            yield where, item.pairs


def read_csv(path: Path) -> Iterator[Record]:
    first_line = read_text(path).lstrip().partition("\n")[0]
    if not first_line:
        return
    separator = max("\t,;" if path.suffix.lower() == ".tsv" else ",;\t", key=first_line.count)
    columns = [str(index) for index in range(len(next(csv.reader([first_line], delimiter=separator))))]
    csv.field_size_limit(MAX_BYTES)
    table = load(
        Dataset.from_csv,
        path,
        encoding="utf-8-sig",
        sep=separator,
        skipinitialspace=f"{separator} " in first_line,
        # By default the reader renames a repeated column, and reads NA as a missing value and 007 as 7.
        header=None,
        names=columns,
        na_filter=False,
        features=Features(dict.fromkeys(columns, Value("string"))),
        # The faster C engine silently drops stray quotes.
        engine="python",
    )
    lines = ([(cell or "").replace("\r\n", "\n") for cell in row.values()] for row in table)
    filled = ((number, cells) for number, cells in enumerate(lines, 1) if "".join(cells).strip())
    _, header = next(filled, (0, []))
    for number, cells in filled:
        if cells == header:
            raise Failure("BadDataset", f"{path.name} row {number} repeats the header; delete it")
        yield f"{path.name} row {number}", list(zip(header, cells, strict=True))


def read_parquet(path: Path) -> Iterator[Record]:
    for number, row in enumerate(load(Dataset.from_parquet, path), 1):
        yield f"{path.name} row {number}", list(row.items())


READERS = {
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".json": read_json,
    ".csv": read_csv,
    ".tsv": read_csv,
    ".parquet": read_parquet,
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
