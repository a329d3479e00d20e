"""Turns the records of a dataset's files into rows of one form, or into one refusal that lists what is wrong."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from trainer.data.advice import Adviser
from trainer.data.cells import Record
from trainer.data.labels import Answers
from trainer.data.plain_text import CHAT_LOG, JSON, SAMPLE_ROWS, TABLE, TextSample
from trainer.data.record import ColumnsProblem, RecordReader
from trainer.data.rows import LocatedRow, Rows, Rules
from trainer.parameters import Parameters
from trainer.report import Failure

MAX_PROBLEMS = 10
HOW_TO_REWRITE = {
    JSON: "make each object a line of a .jsonl file, with nothing else in it",
    CHAT_LOG: "write each whole conversation as one row of messages",
    TABLE: "save it as .csv or .tsv, with a header such as prompt,completion",
}


class Source(NamedTuple):
    """The records of one file, or of a dataset on Hugging Face."""

    records: Iterable[Record]
    are_paragraphs: bool = False


class Converter:
    """One converter reads all of a dataset's files, because they must have the same form."""

    def __init__(self, rows: Rows, objective: str | None, parameters: Parameters, rules: Rules) -> None:
        self.rows, self.objective, self.parameters = rows, objective, parameters
        self.reader = RecordReader(objective, parameters, rows.note, rules)
        self.doubts_text = rules is Rules.CURRENT and parameters.datasetFormat != "text"
        self.answers = Answers()
        self.empty_rows, self.has_read_a_row = 0, False

    def convert(self, sources: Iterable[Source]) -> Iterator[LocatedRow]:
        problems: list[tuple[Record, ValueError]] = []
        count = 0
        for source in sources:
            sample, examples = TextSample(source.are_paragraphs), dict[str, Record]()
            for record in source.records:
                if self.parameters.maxRows and count == self.parameters.maxRows:
                    self.rows.note(f"rows after the first {self.parameters.maxRows} are left out (maxRows)")
                    self.judge_text(sample, examples)
                    return self.refuse(problems)
                try:
                    row = self.reader.to_row(record[1])
                except ValueError as error:
                    problems.append((record, error))
                    if not self.reader.form or isinstance(error, ColumnsProblem) or len(problems) == MAX_PROBLEMS:
                        self.refuse(problems)
                    continue
                if row is None:
                    self.empty_rows += 1
                    continue
                if "text" not in row:
                    self.answers.add(row)
                elif self.doubts_text and sample.rows < SAMPLE_ROWS:
                    if look := sample.add(row["text"]):
                        examples.setdefault(look, record)
                    if sample.rows == SAMPLE_ROWS:
                        self.judge_text(sample, examples)
                count, self.has_read_a_row, self.rows.form = count + 1, True, self.reader.form
                yield record[0], row
            self.judge_text(sample, examples)
        return self.refuse(problems)

    def refuse(self, problems: list[tuple[Record, ValueError]]) -> None:
        """Does nothing if there are no problems. The advice goes last, where a message that is cut keeps it."""
        if not problems:
            return
        (_, pairs), last = problems[-1]
        adviser = Adviser(self.objective, self.parameters, pairs)
        # No user sees a refusal by an earlier release's rules.
        advice = adviser.advise(last, self.reader.form, not self.has_read_a_row) if self.reader.is_current else []
        lines = "\n".join(f"{where}: {problem}" for (where, _), problem in problems)
        raise Failure("BadDataset", "; ".join([lines, *advice]))

    def judge_text(self, sample: TextSample, examples: dict[str, Record]) -> None:
        for look, (where, pairs) in examples.items():
            if sample.is_telling(look):
                advice = Adviser(self.objective, self.parameters, pairs).for_text_that_is_no_prose()
                ways = "; ".join(advice if len(advice) > 1 else [HOW_TO_REWRITE[look], *advice])
                raise Failure("BadDataset", f"{where}: the text is {look}, which would be learnt as prose; {ways}")
            self.rows.note(f"{where} looks like {look}, and is learnt as plain text like the rows around it")
