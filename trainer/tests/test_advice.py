"""Each setting that a refusal advises is taken from its words, as a user would take it, and must then work."""

import gzip
import re

import pytest

from runs import jsonl
from test_dialects import FORMS
from test_meaning import PAIR, QA, TALK, read, rows_in
from test_tokens import encoder_for
from trainer.data import dataset
from trainer.data.dataset import read_path
from trainer.data.splits import hold_out
from trainer.objectives.examples import encode_rows
from trainer.objectives.objective import objective_named
from trainer.parameters import OBJECTIVES, parse
from trainer.report import Failure

ADVICE = re.compile(
    r'(?:need|use) (objective) (\w+)|set (columns) to "([^"]*)"|(?:set|raise) (\w+) to (\w+)(?: or (drop))?'
)
SENTENCE = "The shop is closed on Sundays."
# Most of these are refused under most objectives.
RECORDS = [
    *(written for _, written, _ in FORMS.values()),
    QA | {"label": False},
    QA | {"label": "complaint"},
    QA | {"is_correct": False},
    QA | {"choices": ["x", "y"]},
    QA | {"background": SENTENCE, "rating": 5},
    QA | {"input": "I", "background": SENTENCE},
    QA | {"text": "T"},
    QA | {"prompt": ""},
    QA | {"completion": ""},
    {"input": "Q", "output": "A", "passage": SENTENCE},
    {"instruction": "", "input": "", "output": "A"},
    {"instruction": "Q", "output": "A", "solution": SENTENCE},
    {"prompt": "Q", "passage": SENTENCE} | PAIR,
    {"prompt": "Q", "better": "Good", "worse": "Bad"},
    {"question": "Q", "worked_example": SENTENCE},
    {"ticket": SENTENCE, "queue": "hours", "id": 1},
    {"article": SENTENCE},
    {"text": SENTENCE, "category": "hours", "stars": 3},
    {"content": SENTENCE, "label": 1},
    {"text": "User: Q\nAssistant: A"},
    {"text": '{"a": 1}'},
    {"text": TALK},
    {"text": "Q", "role": "user"},
    {"dialogue": "Customer: Q\nAgent: A", "summary": SENTENCE},
    {"dialogue": "Ann: Q\nBob: A", "summary": SENTENCE},
    {"messages": TALK, "context": SENTENCE},
    {"messages": TALK, "rating": 5},
    {"messages": TALK, "label": True},
    {"messages": TALK[:1], "target": "7"},
]


def advised(refusal):
    for match in ADVICE.finditer(refusal):
        name, *values = filter(None, match.groups())
        yield from ({name: value} for value in values)


def refusal_of(path, settings, model=None):
    """Returns "" if the file is read."""
    given = dict(settings)
    objective = given.pop("objective")
    try:
        parameters = parse(given, "lora", objective or "sft")
        hold_out(rows := read_path(path, objective, parameters), parameters)
        if model:
            encode_rows(objective_named(objective), rows, encoder_for(model, **given))
    except Failure as failure:
        assert failure.reason == "BadDataset", failure
        return str(failure)
    return ""


def follow_all_advice(path, settings, model=None, causes=()):
    """Returns the number of ways that end with the file read. No way may come back to a cause, or lead nowhere."""
    if not (refusal := refusal_of(path, settings, model)):
        return 1
    cause = refusal.split(";")[0]
    assert cause not in causes, f"{settings} is refused as before: {refusal}"
    ways = [follow_all_advice(path, settings | change, model, (*causes, cause)) for change in advised(refusal)]
    assert all(ways), f"{settings} has advice that leads nowhere: {refusal}"
    return sum(ways)


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: "+".join(record))
def test_every_advised_setting_leads_to_the_file_being_read(tmp_path, record):
    (path := tmp_path / "a.jsonl").write_text(jsonl([record] * 2))
    ways = [
        follow_all_advice(path, {"objective": objective, "datasetFormat": form, "heldOutFraction": "0"})
        for objective in (None, *OBJECTIVES)
        for form in ("auto", "prompt")
    ]
    assert any(ways)


@pytest.mark.parametrize(
    ("record", "given", "change", "row"),
    [
        (QA | {"prompt": ""}, {}, {"columns": "text=completion"}, {"text": "A"}),
        ({"messages": TALK[:1], "target": "7"}, {}, {"objective": "grpo"}, {"prompt": TALK[:1], "answer": "7"}),
        ({"text": "Q", "category": "A"}, {}, {"columns": "prompt=text, completion=category"}, QA),
        (
            {"id": 1, "queue": "A", "ticket": "QQ"},
            {},
            {"columns": "prompt=ticket, completion=queue"},
            QA | {"prompt": "QQ"},
        ),
        # The advice keeps what the parameter already says, and what the row already has.
        ({"body": "Q", "queue": "A"}, {"columns": "text=body"}, {"columns": "prompt=body, completion=queue"}, QA),
        (
            QA | {"input": "I", "passage": "P"},
            {},
            {"columns": "input=input, input=passage"},
            QA | {"prompt": "Q\n\nI\n\nP"},
        ),
    ],
)
def test_the_first_advice_reads_the_row_as_it_was_meant(tmp_path, record, given, change, row):
    with pytest.raises(Failure) as refusal:
        read(tmp_path, [record], **given)
    assert next(advised(str(refusal.value))) == change
    assert rows_in(read(tmp_path, [record], **given | change).train) == [row]


@pytest.mark.parametrize("bad", [QA | {"prompt": ""}, QA | {"completion": ""}])
def test_one_bad_row_gets_no_advice_for_the_whole_file(tmp_path, bad):
    with pytest.raises(Failure, match=r"fill it in, or delete the row$"):
        read(tmp_path, [bad, QA])


def test_a_column_that_no_setting_can_name_gets_no_setting(tmp_path):
    with pytest.raises(Failure, match=r"teach; rename or delete it in the file$"):
        read(tmp_path, [QA | {"stars, of five": SENTENCE}])


def test_advice_on_too_few_and_too_long_rows_works(tmp_path, tiny):
    (path := tmp_path / "a.jsonl").write_text(jsonl([QA]))
    assert "heldOutFraction" in refusal_of(path, {"objective": "sft"})
    assert follow_all_advice(path, {"objective": "sft"}) == 1
    path.write_text(jsonl([QA, QA | {"completion": SENTENCE * 20}]))
    assert follow_all_advice(path, {"objective": "sft", "maxLength": "64", "heldOutFraction": "0"}, tiny) == 3


@pytest.mark.parametrize("bound", ["over the limit", "diskSizeGb"])
def test_advice_on_a_compressed_file_that_is_too_large_works(tmp_path, monkeypatch, bound):
    rows = jsonl({"text": f"{number} " + "word " * 200} for number in range(100))
    (path := tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(rows.encode()))
    if bound == "diskSizeGb":
        usage = dataset.shutil.disk_usage(tmp_path)._replace(free=30_000)
        monkeypatch.setattr("shutil.disk_usage", lambda _: usage)
    else:
        monkeypatch.setattr(dataset, "MAX_BYTES", 10_000)
    assert bound in refusal_of(path, {"objective": "sft"})
    assert follow_all_advice(path, {"objective": "sft"}) == 1
