"""Reads a table whose cells are separated by commas, semicolons or tabs, and finds its header below any title."""

import csv
import re
from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice, zip_longest
from typing import NamedTuple, TextIO

from trainer.data.cells import MAX_ROW_BYTES, Record
from trainer.data.unused import reads_like_prose
from trainer.report import Failure, quote

HEADER_LINES = 30
DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)


class Candidate(NamedTuple):
    """A row that may be the header."""

    line: int
    known_names: int
    width: int

    def plainness(self) -> tuple[int, int, int]:
        """Of two rows with known names, the upper one is taken, so that no row of data can outdo the header."""
        return min(self.known_names, 2), 0 if self.known_names else self.width, -self.line


def lines_of(file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_ROW_BYTES):
        if len(line) == MAX_ROW_BYTES:
            raise csv.Error(f"a line is over the limit of {MAX_ROW_BYTES // 2**20} MiB")
        yield line


def filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def candidates(head: list[str], separator: str, names: Collection[str]) -> Iterator[Candidate]:
    table = csv.reader(head, delimiter=separator, skipinitialspace=True)
    line = widest_above = 0
    for cells in map(filled, table):
        known = sum(cell.strip().lower() in names for cell in cells)
        # A row of data can hold one word such as "user" by chance, but it is no wider than the rows above it.
        stands_out = len(cells) > max(widest_above, 1) and (known or not any(map(reads_like_prose, cells)))
        is_only_text = widest_above <= 1 and [cell.strip().lower() for cell in cells] == ["text"]
        if known > 1 or stands_out or is_only_text or (cells and not widest_above):
            yield Candidate(line, known, len(cells))
        line, widest_above = table.line_num, max(widest_above, len(cells))


def find_header(head: list[str], separators: str, names: Collection[str]) -> Candidate:
    """`names` are the columns that the trainer can use. With none of them, the guess only words a refusal."""
    csv.field_size_limit(MAX_ROW_BYTES)
    found = (candidate for separator in separators for candidate in candidates(head, separator, names))
    return max(found, key=Candidate.plainness, default=Candidate(0, 0, 0))


def require_no_data_above(name: str, above: list[list[str]], header: list[str]) -> None:
    """Sorting a sheet can move its header in among the rows."""
    last = filled(above[-1]) if above else []
    is_one_sentence = any(cell.startswith(" ") for cell in last)
    if len(last) == len(filled(header)) and any(map(reads_like_prose, last)) and not is_one_sentence:
        raise Failure(
            "BadDataset",
            f"{name} row {len(above) + 1} is the header, but the row above it looks like data; move the header to the "
            "top, or put an empty row between it and the notes above it",
        )


def read_csv(
    file: TextIO, name: str, separators: str, names: Collection[str] | None, note: Callable[[str], None]
) -> Iterator[Record]:
    """With no `names`, the first row is the header whatever it holds."""
    csv.field_size_limit(MAX_ROW_BYTES)
    lines = lines_of(file)
    head = list(islice(lines, HEADER_LINES))
    start = 0
    if names is not None and head:
        if declared := DECLARED_SEPARATOR.fullmatch(head[0]):
            separators, head[0] = declared[1], "\n"
        start = find_header(head, separators, names).line
    first_line = next((line for line in head[start:] if line.strip()), "")
    separator = max(separators, key=first_line.count)
    above = list(csv.reader(head[:start], delimiter=separator))
    spaced = f"{separator} " in first_line
    table = csv.reader(chain(head[start:], lines), delimiter=separator, skipinitialspace=spaced, strict=True)
    rows = ([cell.replace("\r\n", "\n") for cell in cells] for cells in table)
    numbered = ((number, cells) for number, cells in enumerate(rows, len(above) + 1) if "".join(cells).strip())
    _, header = next(numbered, (0, []))
    if skipped := [cells for cells in map(filled, above) if cells]:
        require_no_data_above(name, above, header)
        note(f"{name}: {len(skipped)} row(s) above the header are skipped, from {quote(skipped[0][0])} on")
    for number, cells in numbered:
        if cells == header:
            raise Failure("BadDataset", f"{name} row {number} repeats the header; delete it")
        if len(cells) > len(header):
            raise csv.Error(f"row {number} has {len(cells)} cells, and the header has {len(header)}")
        yield f"{name} row {number}", list(zip_longest(header, cells, fillvalue=""))
