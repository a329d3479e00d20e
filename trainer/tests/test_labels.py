"""The notes on a dataset's labels and on prompts with conflicting answers."""

import pytest

from test_meaning import QA, chat, read
from trainer.data import labels


def tickets(*queues):
    return [{"prompt": f"Ticket {number}", "completion": queue} for number, queue in enumerate(queues)]


@pytest.mark.parametrize(
    "as_form",
    [lambda row: row, lambda row: {"messages": chat(f"user: {row['prompt']}", f"assistant: {row['completion']}")}],
    ids=["prompt", "messages"],
)
def test_labels_are_counted_and_slips_and_conflicts_are_named(tmp_path, as_form):
    rows = tickets(*["billing"] * 5, *["shipping"] * 3, "Billing ", "biling")
    rows.append(rows[1] | {"completion": "shipping"})
    assert read(tmp_path, list(map(as_form, rows))).notes == [
        'rows for each of the 4 label(s): "billing" 5, "shipping" 4, "Billing " 1, "biling" 1',
        'some labels differ only slightly, and are learnt as different: "Billing " and "billing"; '
        '"biling" and "billing"',
        '1 prompt(s) have conflicting answers: a.jsonl line 2 has "billing", but a.jsonl line 11 has "shipping"',
    ]


@pytest.mark.parametrize(
    ("first", "second", "alike"),
    [
        ("card_lost", "Card lost.", True),
        ("refund", "refnud", True),
        ("No", "no", True),
        ("\uff42\uff55\uff47", "bug", True),
        ("level 1", "level 2", False),
        ("-1", "1", False),
        ("A", "B", False),
        ("relevant", "irrelevant", False),
    ],
)
def test_only_slips_are_alike(first, second, alike):
    assert labels.are_alike(first, second) == alike


def test_free_text_and_repeated_rows_get_no_note(tmp_path):
    rows = tickets(*(f"Answer {number}" for number in range(30)))
    assert read(tmp_path, [*rows, rows[0]]).notes == []


def test_feedback_conflicts_where_one_answer_is_both_good_and_bad(tmp_path):
    rows = [QA | {"label": True}, QA | {"completion": "B", "label": False}, QA | {"label": True}]
    assert read(tmp_path, rows, "kto").notes == ['rows for each of the 2 label(s): "true" 2, "false" 1']
    notes = read(tmp_path, [*rows, QA | {"label": False}], "kto").notes
    assert notes[1].endswith('a.jsonl line 3 has "true", but a.jsonl line 4 has "false"')


def test_what_is_remembered_has_a_bound_that_the_note_gives(tmp_path, monkeypatch):
    monkeypatch.setattr(labels, "MAX_COMPARED_ROWS", 300)
    rows = [QA, QA | {"completion": "B"}, *tickets(*map(str, range(1000)))]
    answers = labels.Answers()
    for row in rows:
        answers.add(row)
    assert (len(answers.counts), len(answers.question_hashes)) == (labels.MAX_LABELS + 1, 300)
    [note] = read(tmp_path, rows).notes
    assert note.startswith("1 prompt(s) among the first 300 rows have conflicting answers")
