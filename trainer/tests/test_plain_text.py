"""Labelled data, chat logs and JSON are never learnt as plain text unasked, and prose always is."""

import json

import pytest

from test_meaning import QA, TALK, chat, read, rows_in
from trainer.report import Failure

TRANSCRIPTS = [
    "Human: Q\n\nAssistant: A",
    "### Human: Q### Assistant: A",
    "**User:** Q\n**Bot:** A",
    "[09:15] user: Q\n[09:16] assistant: A",
    "<human>: Q\n<bot>: A",
    "USER: Q ASSISTANT: A</s>",
    "<s>[INST] Q [/INST] A </s>",
    "<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\nA<|im_end|>\n",
    "<bos><start_of_turn>user\nQ<end_of_turn>\n<start_of_turn>model\nA<end_of_turn>",
    "<|start_header_id|>user<|end_header_id|>\n\nQ<|eot_id|>"
    "<|start_header_id|>assistant<|end_header_id|>\n\nA<|eot_id|>",
    "<|user|>\nQ</s>\n<|assistant|>\nA</s>",
    "### Instruction:\nQ\n\n### Response:\nA",
    "Q: Q\nA: A",
    "Customer: Q\nAgent: A",
]


@pytest.mark.parametrize("text", TRANSCRIPTS)
def test_a_chat_log_is_refused_until_it_is_asked_for_as_turns_or_as_written(tmp_path, text):
    with pytest.raises(Failure, match=r'the text is a chat log.*"messages=text".*datasetFormat to text'):
        read(tmp_path, [{"text": text}])
    assert rows_in(read(tmp_path, [{"text": text}], columns="messages=text").train) == [{"messages": TALK}]
    assert rows_in(read(tmp_path, [{"text": text}], datasetFormat="text").train) == [{"text": text}]


@pytest.mark.parametrize("text", ["S USER: Q ASSISTANT: A", "<s>[INST] <<SYS>>\nS\n<</SYS>>\n\nQ [/INST] A"])
def test_a_transcript_keeps_its_system_message(tmp_path, text):
    rows = read(tmp_path, [{"text": text}], columns="messages=text")
    assert rows_in(rows.train) == [{"messages": chat("system: S") + TALK}]


@pytest.mark.parametrize(
    ("content", "look"),
    [
        ("User: Q\n\nAssistant: One.\n\nTwo.\n\nThree.\n\nFour.\n\n" * 60, "a chat log"),
        ("Our rows\n" + f"{json.dumps(QA)}\n" * 3, "JSON"),
        ("It came bent.\t0\nFast, and cheap.\t1\n", "a table"),
        ("ticket,queue\nIt came bent,returns\nCharged twice,billing\n", "a table"),
        ("[1/2/24, 10:00] Ann: Hello\n[1/2/24, 10:01] Bob: Hi\n", "a chat log"),
        ("__label__returns It came bent\n", "a table"),
    ],
    ids=["turns", "titled-json", "tabs", "commas", "messenger", "fasttext"],
)
def test_a_text_file_that_is_no_prose_is_refused(tmp_path, content, look):
    with pytest.raises(Failure, match=f"the text is {look}"):
        read(tmp_path, content, name="a.txt")


@pytest.mark.parametrize(
    "text",
    [
        "[1] A footnote comes first.",
        '["Hello," she said.]',
        "{Braces} open this line.",
        "Question, answer, and then a long silence, as always, fell.",
        "Roses are red,\nviolets are blue,\nsugar is sweet.",
        "It cost 1,200 then,\nand 1,500 now,\nand 2,000 soon.",
        "User: a person who uses a thing.",
        "\tAn indented line,\n\tand another.",
    ],
)
def test_prose_stays_text(tmp_path, text):
    rows = read(tmp_path, text, name="a.txt")
    assert (rows_in(rows.train), rows.notes, rows.running_text) == ([{"text": text}], [], True)


def test_an_article_may_quote_a_chat(tmp_path):
    rows = read(tmp_path, "A paragraph.\n\n" * 20 + "User: Q\nAssistant: A", name="a.txt")
    assert len(rows.train) == 21
    assert rows.notes == ["a.txt line 41 looks like a chat log, and is learnt as plain text like the rows around it"]


@pytest.mark.parametrize("column", ["category", "topic", "score", "queue", "is_spam", "category_id", "stars"])
def test_text_beside_what_may_be_its_label_is_refused_by_name(tmp_path, column):
    with pytest.raises(Failure, match=f'"prompt=text, completion={column}"'):
        read(tmp_path, [{"id": 1, "text": "It came bent.", column: 2}])


def test_text_beside_its_origin_is_read(tmp_path):
    row = {"text": "a", "id": 1, "url": "u", "title": "T", "file_path": "p", "language_score": 0.9, "category": None}
    assert rows_in(read(tmp_path, [row]).train) == [{"text": "a"}]


@pytest.mark.parametrize(
    ("row", "column"),
    [
        ({"parent_id": None, "role": "prompter", "text": "Q"}, "role"),
        ({"author": "User", "content": "Q"}, "author"),
        ({"chat_id": 1, "speaker": "customer", "utterance": "Q"}, "speaker"),
    ],
)
def test_one_message_in_each_row_is_refused_by_the_column_that_shows_it(tmp_path, row, column):
    with pytest.raises(Failure, match=f'the column "{column}" shows that each row is one message'):
        read(tmp_path, [row])
