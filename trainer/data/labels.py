"""Notes on a dataset's answers: how often each label occurs, labels that look mistyped, and conflicting answers."""

import re
from array import array
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import chain, combinations, islice
from typing import Any
from unicodedata import normalize

import numpy as np

from trainer.data.rows import Row, Rows
from trainer.report import quote

# With more different answers than this, they are taken to be free text and are no longer counted.
MAX_LABELS = 200
LABEL_CHARACTERS = 60
MAX_LISTED, MAX_EXAMPLES = 40, 5
# Each row that is compared takes 16 bytes.
MAX_COMPARED_ROWS = 2_000_000


def comparable(turns: Any) -> Any:
    if isinstance(turns, list):
        return tuple([(turn["content"], str(turn.get("tool_calls", ""))) for turn in turns])
    return turns.strip().casefold() if turns else ""


def question_and_answer(row: Row) -> tuple[Any, str] | None:
    """Returns None for a row with no single answer in text, such as a preference or a call of a tool."""
    prompt = comparable(row.get("prompt"))
    answer = row.get("completion") or row.get("messages") or row.get("answer")
    if "label" in row:
        return (prompt, comparable(answer)), str(row["label"]).lower()
    if isinstance(answer, list):
        return None if "tool_calls" in answer[-1] else ((prompt, comparable(answer[:-1])), answer[-1]["content"])
    return (prompt, answer) if answer else None


def are_alike(first: str, second: str) -> bool:
    """Whether two labels differ only in letter case, spacing or one letter. "P1" and "P2" are meant to differ."""
    if re.findall(r"-?\d+", first) != re.findall(r"-?\d+", second):
        return False
    first, second = (re.sub(r"[\s_.-]+", "", normalize("NFKC", label)).casefold() for label in (first, second))
    longer = max(len(first), len(second))
    if longer < 3 or abs(len(first) - len(second)) > 1:
        return first == second
    shared = sum(block.size for block in SequenceMatcher(None, first, second).get_matching_blocks())
    return longer - shared <= 1


def listed(items: list[str], limit: int, separator: str) -> str:
    return separator.join(items[:limit]) + (f"{separator}and {len(items) - limit} more" if len(items) > limit else "")


class Answers:
    """Is shown each row as it is read, in the order of `Rows.train` and then `Rows.held_out`."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.question_hashes, self.answer_hashes = array("q"), array("q")

    def add(self, row: Row) -> None:
        if not (found := question_and_answer(row)):
            return
        question, answer = found
        if len(self.counts) <= MAX_LABELS:
            self.counts[answer[: 10 * LABEL_CHARACTERS]] += 1
        if len(self.question_hashes) < MAX_COMPARED_ROWS:
            self.question_hashes.append(hash(question))
            self.answer_hashes.append(hash(answer.strip()))

    def notes(self, rows: Rows) -> Iterator[str]:
        yield from self.label_notes()
        yield from self.conflict_notes(rows)

    def label_notes(self) -> Iterator[str]:
        counts, total = self.counts, self.counts.total()
        repeated = sum(count for label, count in counts.items() if count > 1 and len(label) <= LABEL_CHARACTERS)
        if len(counts) > MAX_LABELS or 2 * repeated <= total:
            return
        labels = {label: f"{quote(label)} {count}" for label, count in counts.most_common()}
        yield f"rows for each of the {len(labels)} label(s): {listed(list(labels.values()), MAX_LISTED, ', ')}"
        short = [label for label in labels if len(label) <= LABEL_CHARACTERS]
        # Each label is shown once, beside the most common label that is like it.
        alike = {rare: usual for usual, rare in reversed(list(combinations(short, 2))) if are_alike(usual, rare)}
        if alike:
            pairs = [f"{quote(rare)} and {quote(alike[rare])}" for rare in short if rare in alike]
            yield f"some labels differ only slightly, and are learnt as different: {listed(pairs, MAX_LISTED, '; ')}"

    def conflict_notes(self, rows: Rows) -> Iterator[str]:
        questions, answers = (np.frombuffer(hashes, np.int64) for hashes in (self.question_hashes, self.answer_hashes))
        order = np.argsort(questions, kind="stable")
        earlier, later = order[:-1], order[1:]
        differs = (questions[earlier] == questions[later]) & (answers[earlier] != answers[later])
        earlier, later = earlier[differs], later[differs]
        if not len(later):
            return
        pairs = [(int(earlier[index]), int(later[index])) for index in np.argsort(later)[:MAX_EXAMPLES]]
        wanted = set(chain(*pairs))
        answered = (
            (where, found[1]) for where, row in chain(rows.train, rows.held_out) if (found := question_and_answer(row))
        )
        places = {
            index: f"{where} has {quote(answer)}"
            for index, (where, answer) in enumerate(islice(answered, max(wanted) + 1))
            if index in wanted
        }
        among = f" among the first {MAX_COMPARED_ROWS} rows" if len(questions) == MAX_COMPARED_ROWS else ""
        examples = "; ".join(f"{places[first]}, but {places[second]}" for first, second in pairs)
        yield f"{len(np.unique(questions[later]))} prompt(s){among} have conflicting answers: {examples}"
