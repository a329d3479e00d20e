"""Tokenizes a whole dataset into files on disk, and refuses, cuts or drops the rows that are too long."""

import os
import signal
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset, concatenate_datasets
from datasets.arrow_writer import ArrowWriter

from trainer import scratch
from trainer.data.rows import Rows, StoredRows, read_part
from trainer.model.encoder import Encoder
from trainer.model.hardware import host_memory_gib
from trainer.objectives.objective import Example, Objective
from trainer.report import Failure, say, still_preparing

MAX_WORKERS = 16
# A worker is counted at several times what it needs, because the pod's memory is meant for training.
GIB_PER_WORKER = 2


@dataclass
class RowSummary:
    """What a run still needs to know of its rows once they are tokenized."""

    fingerprint: str
    training: int
    held_out: int
    notes: list[str]
    format_number: int

    def note(self, text: str) -> None:
        self.notes.append(text)
        say(f"note: {text}")


class Examples(NamedTuple):
    train: Any
    held_out: Any
    # The number of tokens in each training example, and in the longest example of all.
    lengths: Any
    longest: int
    rows: RowSummary


@dataclass
class Part:
    """What became of one file of rows."""

    path: Path
    lengths: Any = None
    too_long: int = 0
    dropped: int = 0
    longest: tuple[int, str] = (0, "")


class Tokenizing(NamedTuple):
    objective: Objective
    encoder: Encoder
    running_text: bool

    def fit(self, example: Example) -> Iterator[Example]:
        """Yields what is kept of one example of a row that is too long."""
        limit = self.encoder.limit
        if self.running_text:
            # A piece starts with the last token of the one before, because an example's first token is not learnt.
            for start in range(0, self.objective.length(example) - 1, limit - 1):
                yield {name: ids[start : start + limit] for name, ids in example.items()}
        elif self.encoder.parameters.longRows == "cut" and (shortened := self.objective.cut(example, limit)):
            yield shortened

    def encode_part(self, source: Path, target: Path) -> Part:
        part, lengths = Part(target), []
        with ArrowWriter(path=str(target)) as writer:
            for where, row in read_part(source):
                try:
                    examples = list(self.objective.encode(self.encoder, row))
                except ValueError as error:
                    raise ValueError(f"{where}: {error}") from None
                if (longest := max(map(self.objective.length, examples))) > self.encoder.limit:
                    examples = [piece for example in examples for piece in self.fit(example)]
                    part.too_long += not self.running_text
                    part.dropped += not examples
                    part.longest = max(part.longest, (longest, where))
                for example in examples:
                    lengths.append(self.objective.length(example))
                    writer.write({n: np.array(v, np.int32) if isinstance(v, list) else v for n, v in example.items()})
            if lengths:
                writer.finalize()
        part.lengths = np.array(lengths, np.int32)
        return part


# A worker gets this when it is forked, which spares it from loading the tokenizer again.
inherited: list[Tokenizing] = []


def start_worker(work: Tokenizing) -> None:
    # Only the main process answers SIGTERM for the run.
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    inherited.append(work)


def encode_in_worker(source: Path, target: Path) -> Part:
    return inherited[0].encode_part(source, target)


def collect(results: Iterator[Part]) -> list[Part]:
    parts = []
    for part in results:
        parts.append(part)
        still_preparing(len(parts))
    return parts


def encode_parts(work: Tokenizing, rows: StoredRows) -> list[Part]:
    targets = [scratch.new_file() for _ in rows.parts]
    workers = min(len(targets), os.cpu_count() or 1, MAX_WORKERS, int(host_memory_gib() / GIB_PER_WORKER))
    try:
        if workers < 2:
            return collect(map(work.encode_part, rows.parts, targets))
        say(f"tokenizing {len(rows)} rows in {workers} processes")
        with ProcessPoolExecutor(workers, get_context("fork"), start_worker, (work,)) as pool:
            return collect(pool.map(encode_in_worker, rows.parts, targets))
    except ValueError as error:
        raise Failure("BadDataset", str(error)) from error


def as_dataset(files: list[Path]) -> Any:
    """The files are mapped into memory, and only the rows that a step takes are read."""
    return concatenate_datasets([Dataset.from_file(str(file)) for file in files]) if files else None


def encode_rows(objective: Objective, rows: Rows, encoder: Encoder) -> Examples:
    work = Tokenizing(objective, encoder, rows.running_text)
    train, held_out = encode_parts(work, rows.train), encode_parts(work, rows.held_out)
    parts, lengths = train + held_out, np.concatenate([part.lengths for part in train])
    if too_long := sum(part.too_long for part in parts):
        (longest, where), dropped = max(part.longest for part in parts), sum(part.dropped for part in parts)
        bound = "maxLength" if encoder.limit < encoder.context else "the model's context"
        problem = f"{too_long} row(s) exceed {bound} of {encoder.limit} tokens ({where} has {longest})"
        remedy = f"raise maxLength to {longest}" if longest <= encoder.context else "shorten them"
        if encoder.parameters.longRows == "refuse":
            raise Failure("BadDataset", f"{problem}; {remedy}, or set longRows to cut or drop")
        if not len(lengths):
            raise Failure("BadDataset", f"{problem}, which leaves nothing to learn; {remedy}")
        rows.note(f"{problem}: {too_long - dropped} cut and {dropped} dropped")
    longest = max(int(part.lengths.max(initial=0)) for part in parts)
    train_set, held_out_set = (as_dataset([p.path for p in split if len(p.lengths)]) for split in (train, held_out))
    summary = RowSummary(rows.train.fingerprint, len(rows.train), len(rows.held_out), list(rows.notes), rows.rules)
    return Examples(train_set, held_out_set, lengths, longest, summary)
