"""A row is learnt as what the file means, or the file is refused with the name of what can't be used."""

import json
import re
import tracemalloc
from importlib.resources import files

import pyarrow
import pyarrow.parquet
import pytest
from tokenizers.processors import TemplateProcessing

from runs import jsonl, rows_of
from test_tokens import encoder_for, shown_and_learnt
from trainer.data import dataset
from trainer.data.dataset import read_path
from trainer.data.splits import hold_out
from trainer.objectives import sft
from trainer.objectives.examples import encode_rows
from trainer.parameters import parse
from trainer.report import Failure


def chat(*turns):
    return [dict(zip(("role", "content"), turn.split(": "), strict=True)) for turn in turns]


QA = {"prompt": "Q", "completion": "A"}
TALK = chat("user: Q", "assistant: A")
PAIR = {"chosen": "Good", "rejected": "Bad"}
TOOL = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}
CALL = {"id": "7", "type": "function", "function": {"name": "weather", "arguments": {"days": 2}}}
AS_OPENAI = CALL | {"function": {"name": "weather", "arguments": '{"days": 2}'}}
WITH_TOOLS = {
    "messages": [
        *chat("user: Q"),
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "content": "rain", "tool_call_id": "7"},
        *chat("assistant: A"),
    ],
    "tools": [TOOL],
}
WITH_REASONING = {"messages": [TALK[0], TALK[1] | {"reasoning_content": "Because"}]}


def read(tmp_path, rows, objective="sft", name="a.jsonl", **given):
    (tmp_path / name).write_text(rows if isinstance(rows, str) else jsonl(rows))
    return read_path(tmp_path / name, objective, parse(given, "lora", objective))


def rows_in(part):
    return [row for _, row in part]


@pytest.mark.parametrize(
    ("objective", "written", "meant"),
    [
        ("sft", {"question": "Q", "answer": "A"}, QA),
        ("sft", {"Problem": "Q", "Solution": "A", "id": 3, "source": "a book about many things"}, QA),
        ("sft", {"input": "Q", "output": "A"}, QA),
        ("sft", {"instruction": "Q", "context": "C", "response": "A"}, QA | {"prompt": "Q\n\nC"}),
        (
            "sft",
            {"instruction": "Q", "input": "C", "output": "A", "text": "Task: Q C\nAnswer: A"},
            QA | {"prompt": "Q\n\nC"},
        ),
        (
            "sft",
            {"instruction": "Q", "input": "", "output": "A", "system": "S", "history": [["q", "a"]]},
            QA | {"prompt": chat("system: S", "user: q", "assistant: a", "user: Q")},
        ),
        (
            "sft",
            {"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}]},
            {"messages": TALK},
        ),
        (
            "sft",
            {
                "messages": [
                    {"role": role, "content": [{"type": "text", "text": text} for text in texts]}
                    for role, texts in (("user", "PQ"), ("assistant", "A"))
                ]
            },
            {"messages": chat("user: P\nQ", "assistant: A")},
        ),
        ("sft", {"messages": [TALK[0], TALK[1] | {"thinking": "Because"}]}, WITH_REASONING),
        ("sft", json.loads(json.dumps(WITH_TOOLS).replace(json.dumps(CALL), json.dumps(AS_OPENAI))), WITH_TOOLS),
        ("sft", WITH_TOOLS | {"tools": json.dumps([TOOL["function"]])}, WITH_TOOLS),
        ("dpo", {"system": "S", "question": "Q"} | PAIR, {"prompt": chat("system: S", "user: Q")} | PAIR),
        ("dpo", {"instruction": "Q", "input": "C"} | PAIR, {"prompt": "Q\n\nC"} | PAIR),
        ("kto", QA | {"label": False}, QA | {"label": False}),
        ("kto", {"messages": TALK, "kto_tag": "TRUE"}, {"completion": TALK, "label": True}),
        ("grpo", {"question": "Q", "answer": 1.10}, {"prompt": "Q", "answer": "1.1"}),
    ],
)
def test_the_common_forms_need_no_setting(tmp_path, objective, written, meant):
    assert rows_in(read(tmp_path, [written], objective).train) == [meant]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([written]), tmp_path / "a.parquet")
    assert rows_in(read_path(tmp_path / "a.parquet", objective, parse({}, "lora", objective)).train) == [meant]


@pytest.mark.parametrize(
    ("objective", "written", "message"),
    [
        ("sft", QA | {"label": False}, r'"label".* objective kto'),
        ("sft", QA | {"is_correct": False}, r'"is_correct".*"ignore=is_correct'),
        ("sft", QA | {"background": "The shop is closed on Sundays."}, r'"background".*"input=background'),
        ("sft", QA | {"choices": ["x", "y"]}, '"choices"'),
        ("sft", {"text": "It came bent.", "label": "complaint"}, r'"label".*"prompt=text, completion=label'),
        ("sft", {"messages": TALK, "images": ["1.jpg"]}, r'"images".* delete the rows'),
        ("sft", {"messages": [{"role": "user", "content": [{"type": "image_url"}]}, TALK[1]]}, '"image_url"'),
        ("sft", {"messages": [TALK[0] | {"audio": "1.wav"}, TALK[1]]}, 'the key "audio"'),
        ("sft", {"prompt": "Q"} | PAIR, "objective dpo"),
        ("sft", QA | {"completion": ""}, "completion is empty"),
        ("dpo", {"passage": "The shop is closed on Sundays.", "prompt": "Q"} | PAIR, '"passage"'),
        ("kto", QA | {"label": "maybe"}, 'label is "maybe"'),
    ],
)
def test_what_would_change_a_rows_meaning_is_refused_by_name(tmp_path, objective, written, message):
    with pytest.raises(Failure, match=message):
        read(tmp_path, [written], objective)


def test_a_column_is_refused_even_if_only_a_late_row_has_it(tmp_path):
    with pytest.raises(Failure, match=r'line 2001: the column "images"'):
        read(tmp_path, [{"messages": TALK, "images": []}] * 2000 + [{"messages": TALK, "images": ["1.jpg"]}])


def test_the_parameter_columns_covers_the_rest(tmp_path):
    table = "Subject,Body,Text,Label,Rating\nS,B,T,L,5\n"
    columns = "prompt=subject, prompt=Body, ignore=text, completion=label, ignore=rating"
    assert rows_in(read(tmp_path, table, name="a.csv", columns=columns).train) == [
        {"prompt": "S\n\nB", "completion": "L"}
    ]
    with pytest.raises(Failure, match='columns names "bdy", but the columns are "subject", "body"'):
        read(tmp_path, table, name="a.csv", columns="prompt=bdy, completion=label")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,prompt,completion\n1,,\n2,Q,A\n,,\n4,,\n"),
        ("a.jsonl", jsonl([dict.fromkeys(QA), QA, dict.fromkeys(QA)])),
    ],
)
def test_empty_rows_are_skipped_with_a_note(tmp_path, name, content):
    rows = read(tmp_path, content, name=name)
    assert rows_in(rows.train) == [QA]
    assert "2 empty row(s) are skipped" in rows.notes


def test_no_word_of_a_text_file_is_lost_however_long_its_paragraphs(tmp_path, tiny):
    text = "One line.\nAnother.\n\n\n" + " ".join(f"w{number}" for number in range(6000)) + "\n\nThe end.\n"
    encoder = encoder_for(tiny, maxLength="64")
    examples = encode_rows(sft.SFT(), read(tmp_path, text, name="a.txt"), encoder)
    assert examples.longest == 64
    ids = []
    for example in examples.train:
        goes_on = ids and ids[-1] != encoder.tokenizer.eos_token_id
        ids += example["input_ids"][1:] if goes_on else example["input_ids"]
    assert re.sub(r"\s", "", encoder.tokenizer.decode(ids, skip_special_tokens=True)) == re.sub(r"\s", "", text)


def test_no_row_is_both_trained_on_and_held_out(tmp_path):
    other = QA | {"prompt": "Other"}
    (tmp_path / "train.jsonl").write_text(jsonl([QA, QA | {"prompt": "Third"}]))
    (tmp_path / "test.csv").write_text("question,answer\nQ,A\nOther,A\n")
    parameters = parse({}, "lora", "sft")
    hold_out(rows := read_path(tmp_path, "sft", parameters), parameters)
    assert (len(rows.train), rows_in(rows.held_out)) == (2, [other])
    assert any(note.startswith("1 held-out row(s) are also among the training rows") for note in rows.notes)


def test_text_that_has_its_own_start_and_end_tokens_gets_no_second_ones(tiny):
    encoder = encoder_for(tiny)
    encoder.tokenizer.bos_token = start = "<|endoftext|>"
    encoder.tokenizer.backend_tokenizer.post_processor = TemplateProcessing(f"{start} $A", special_tokens=[(start, 0)])
    for text in ("a b", f"{start}a b<|im_end|>"):
        [(shown, _)] = shown_and_learnt(encoder, {"text": text})
        assert shown == f"{start}a b<|im_end|>"


def test_an_answer_ends_with_a_token_at_which_the_server_stops(tiny):
    encoder = encoder_for(tiny)
    encoder.tokenizer.eos_token, encoder.stop_tokens = "<|endoftext|>", {0}
    [(_, learnt)] = shown_and_learnt(encoder, QA)
    assert learnt == "A<|im_end|><|endoftext|>"


def test_tools_calls_and_reasoning_reach_a_template_that_takes_them(tiny):
    encoder = encoder_for(tiny)
    encoder.tokenizer.chat_template = (files("trl") / "chat_templates" / "qwen3.jinja").read_text()
    (_, call), (shown, answer) = shown_and_learnt(encoder, WITH_TOOLS)
    assert '<tool_call>\n{"name": "weather", "arguments": {"days": 2}}\n</tool_call><|im_end|>' in call
    assert f"<tools>\n{json.dumps(TOOL)}" in shown and "<tool_response>\nrain" in shown and "rain" not in answer
    assert shown_and_learnt(encoder, WITH_REASONING)[0][1] == "<think>\nBecause\n</think>\n\nA<|im_end|>\n"


@pytest.mark.parametrize(
    ("row", "template", "lost"),
    [
        (WITH_REASONING, None, "the reasoning_content of message 2"),
        ({"messages": TALK, "tools": [TOOL]}, None, "tools"),
        ({"messages": WITH_TOOLS["messages"]}, None, "the tool_calls of message 2"),
        (
            {"messages": chat("system: S") + TALK},
            "{% for m in messages if m.role != 'system' %}{{ m.content }}{% endfor %}",
            "the content of message 1",
        ),
        (
            {"messages": chat("user: Q", "assistant: <think>So</think>A")},
            "{% for m in messages %}{{ m.content.split('</think>')[-1] }}{% endfor %}",
            "the <think> part of message 2",
        ),
    ],
)
def test_what_a_template_would_drop_is_refused(tiny, row, template, lost):
    encoder = encoder_for(tiny)
    encoder.tokenizer.chat_template = template or encoder.tokenizer.chat_template
    with pytest.raises(Failure, match=f"line 1: the model's chat template has no place for {lost}"):
        encode_rows(sft.SFT(), rows_of(row), encoder)


def test_an_answer_with_a_weight_of_zero_is_only_context(tmp_path, tiny):
    [row] = rows_in(
        read(tmp_path, [{"messages": [TALK[0], {"role": "assistant", "content": "No", "weight": 0}, *TALK]}]).train
    )
    assert shown_and_learnt(encoder_for(tiny), row)[0][1] == "A<|im_end|>\n"


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv", "a.txt"])
def test_a_large_file_is_never_in_memory(tmp_path, name):
    rows = [{"text": f"{number} " + "word " * 4000} for number in range(1500)]
    lines = "\n\n".join(row["text"] for row in rows)
    content = {"a.jsonl": jsonl(rows), "a.json": json.dumps(rows), "a.csv": "text\n" + lines, "a.txt": lines}[name]
    (tmp_path / name).write_text(content)
    parameters = parse({}, "lora", "sft")
    tracemalloc.start()
    hold_out(stored := read_path(tmp_path / name, "sft", parameters), parameters)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(stored.train) + len(stored.held_out) >= 1500
    assert peak < len(content) / 4


def test_rows_tokenized_side_by_side_keep_their_order(tiny, monkeypatch):
    rows = [{"text": f"row {number}"} for number in range(60)]
    whole = encode_rows(sft.SFT(), rows_of(*rows), encoder_for(tiny))
    monkeypatch.setattr("trainer.data.rows.PART_BYTES", 200)
    monkeypatch.setattr("os.cpu_count", lambda: 3)
    monkeypatch.setattr("trainer.objectives.examples.GIB_PER_WORKER", 0.1)
    assert list(encode_rows(sft.SFT(), rows_of(*rows), encoder_for(tiny)).train) == list(whole.train)
    with pytest.raises(Failure, match=r"line 61: .* no place for tools"):
        encode_rows(sft.SFT(), rows_of(*rows, {"messages": TALK, "tools": [TOOL]}), encoder_for(tiny))


def test_a_dataset_that_the_nodes_disk_cannot_hold_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "DISK_PER_BYTE", 10**15)
    with pytest.raises(Failure, match="raise the pool's diskSizeGb, or set maxRows"):
        read(tmp_path, "not even JSON")
