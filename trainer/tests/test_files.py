"""Files as people save them give the right rows, or a message that names the cause."""

import gzip
import json
import re

import pyarrow
import pyarrow.parquet
import pytest

from runs import jsonl
from trainer.data.dataset import read_path
from trainer.parameters import parse
from trainer.report import Failure

ROWS = [{"prompt": "Café, or tea?", "completion": 'Say "tea"\nplease'}, {"prompt": "NA", "completion": "007"}]
CSV = 'prompt,completion\n"Café, or tea?","Say ""tea""\nplease"\nNA,007\n'
USER, ASSISTANT = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}


def read(tmp_path, name, content, objective=None, **parameters):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [row for _, row in read_path(tmp_path / name, objective, parse(parameters, "lora", "sft")).train]


@pytest.mark.parametrize(
    ("name", "clean"), [("a.csv", CSV), ("a.jsonl", jsonl(ROWS)), ("a.json", json.dumps(ROWS, indent=2))]
)
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\n" + text + "\n  \n",
        lambda text: text.rstrip(),
        lambda text: text.replace("prompt", "Prompt ").replace("completion", "COMPLETION"),
    ],
    ids=["clean", "bom", "crlf", "blank-lines", "no-last-newline", "letter-case"],
)
def test_how_a_file_was_saved_does_not_change_its_rows(tmp_path, name, clean, change):
    assert read(tmp_path, name, change(clean)) == ROWS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("semicolons.csv", 'prompt;completion\nCafé, or tea?;"Say ""tea""\nplease"\n;\nNA;007\n'),
        ("tabs.TSV", 'prompt\tcompletion\nCafé, or tea?\t"Say ""tea""\nplease"\nNA\t007\n'),
        ("spaced.csv", 'prompt, completion\n"Café, or tea?", "Say ""tea""\nplease"\nNA, 007\n'),
        ("padded.csv", 'prompt,completion,,\n"Café, or tea?","Say ""tea""\nplease",,\nNA,007,,\n'),
        ("indexed.csv", ',prompt,completion\n0,"Café, or tea?","Say ""tea""\nplease"\n1,NA,007\n'),
        ("lines.json", jsonl(ROWS)),
        ("list.jsonl", json.dumps(ROWS)),
        ("copy [2] *.jsonl", jsonl(ROWS)),
        ("lines.txt", jsonl(ROWS)),
        ("list.txt", "\n" + json.dumps(ROWS, indent=2)),
        ("lines.csv", jsonl(ROWS)),
        ("commas.txt", CSV),
        ("tabs.txt", 'prompt\tcompletion\nCafé, or tea?\t"Say ""tea""\nplease"\nNA\t007\n'),
        ("declared.csv", 'sep=;\r\nprompt;completion\nCafé, or tea?;"Say ""tea""\nplease"\nNA;007\n'),
        ("piped.csv", '"sep=|"\nOrders\nprompt|completion\nCafé, or tea?|"Say ""tea""\nplease"\nNA|007\n'),
    ],
)
def test_other_dialects_give_the_same_rows(tmp_path, name, content):
    assert read(tmp_path, name, content) == ROWS


@pytest.mark.parametrize(
    "above",
    [
        "Orders\n",
        "Text,\n,\n",
        '"Best" orders; all shops; May\n\n',
        "Exported on the first of May, so please do not edit\n",
        'Orders\n"A note\nof two lines",\nUser,ann\nExported,2024-05-01,by,hand\n',
    ],
)
def test_rows_above_the_header_are_skipped_with_a_note(tmp_path, capsys, above):
    assert read(tmp_path, "a.csv", above + CSV) == ROWS
    assert "row(s) above the header are skipped" in capsys.readouterr().err


def test_a_header_is_also_known_by_one_column_or_by_the_parameter_columns(tmp_path):
    assert read(tmp_path, "a.csv", "Poems\ntext\na\n") == [{"text": "a"}]
    assert read(tmp_path, "a.csv", "Poems\nid,text\n1,a\n") == [{"text": "a"}]
    rows = read(tmp_path, "a.csv", "May\nTicket;Queue\na;b\n", columns="prompt=ticket, completion=queue")
    assert rows == [{"prompt": "a", "completion": "b"}]


def test_a_row_of_data_is_not_taken_for_the_header(tmp_path):
    rows = read(tmp_path, "a.csv", "prompt,completion\na,b\nquestion,answer\ninput;output;target;user,c\n")
    assert [row["completion"] for row in rows] == ["b", "answer", "c"]
    assert len(read(tmp_path, "a.csv", "text\na\nquestion; b\n")) == 2


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.jsonl.gz", jsonl(ROWS)), ("a.CSV.GZ", "Title\n" + CSV), ("a.txt.gz", jsonl(ROWS)), ("a.gz", CSV)],
)
def test_a_compressed_file_gives_the_same_rows(tmp_path, name, content):
    assert read(tmp_path, name, gzip.compress(content.encode())) == ROWS


def test_a_folders_rows_are_read_once_and_from_the_files_that_have_them(tmp_path):
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(jsonl(ROWS[:1]).encode()))
    (tmp_path / "a.jsonl").write_text(jsonl(ROWS[:1]))
    (tmp_path / "b.txt").write_text(jsonl(ROWS[1:]))
    (tmp_path / "licence.txt").write_bytes("© Nobody".encode("cp1252"))
    rows = read_path(tmp_path, "sft", parse({}, "lora", "sft"))
    assert [row for _, row in rows.train] == ROWS
    assert [note.split()[0] for note in rows.notes] == ["a.jsonl.gz", "licence.txt"]


def test_the_description_beside_a_spreadsheet_is_not_taken_for_the_data(tmp_path):
    (tmp_path / "about.txt").write_text("Our tickets.")
    (tmp_path / "tickets.xlsx").touch()
    with pytest.raises(Failure, match="save each sheet as CSV"):
        read_path(tmp_path, "sft", parse({}, "lora", "sft"))


@pytest.mark.parametrize("content", [jsonl(ROWS), json.dumps(ROWS, indent=2)])
def test_json_is_read_the_same_wherever_a_read_ends(tmp_path, monkeypatch, content):
    for size in range(1, 40):
        monkeypatch.setattr("trainer.data.jsonfile.READ_SIZE", size)
        assert read(tmp_path, "a.json", content) == ROWS
        with pytest.raises(Failure, match="starts on line 3 is broken at line 3, column 22"):
            read(tmp_path, "a.json", '{"text": "a"}\n\n{"text": "b"} {"text"}')


def test_parquet_gives_the_same_rows(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "made.parquet")
    assert read(tmp_path, "a.parquet", (tmp_path / "made.parquet").read_bytes()) == ROWS
    assert read(tmp_path, "a.parquet.gz", gzip.compress((tmp_path / "made.parquet").read_bytes())) == ROWS


@pytest.mark.parametrize("cell", ["2024-05-01", "2024-05-01T10:00:00", "1.10", "null", "None", "TRUE", "1e5", "#1"])
def test_text_that_looks_like_another_type_stays_as_written(tmp_path, cell):
    assert read(tmp_path, "a.csv", f"text\n{cell}\n") == [{"text": cell}]
    assert read(tmp_path, "a.jsonl", jsonl([{"text": cell}])) == [{"text": cell}]


def test_json_numbers_keep_their_spelling(tmp_path):
    assert read(tmp_path, "a.jsonl", '{"text": 1.10}\n{"text": "a"}') == [{"text": "1.10"}, {"text": "a"}]


def test_cells_stay_text_however_far_down_or_long(tmp_path):
    rows = read(tmp_path, "a.csv", "text\n" + "007\n" * 10_001 + "x" * 200_000)
    assert rows[-2:] == [{"text": "007"}, {"text": "x" * 200_000}]


@pytest.mark.parametrize(
    ("record", "row"),
    [
        ({"instruction": "Add", "input": "1 2", "output": "3"}, {"prompt": "Add\n\n1 2", "completion": "3"}),
        ({"instruction": "Add", "input": "", "output": "3"}, {"prompt": "Add", "completion": "3"}),
        ({"messages": [{"Role": "USER", "Content": "Hi"}, ASSISTANT]}, {"messages": [USER, ASSISTANT]}),
        ({"messages": json.dumps([USER, ASSISTANT])}, {"messages": [USER, ASSISTANT]}),
        (
            {"system": "Be kind", "prompt": "Hi", "completion": "Hello"},
            {"prompt": [{"role": "system", "content": "Be kind"}, USER], "completion": "Hello"},
        ),
        ({"prompt": "Hi", "chosen": "a", "rejected": "b"}, {"prompt": "Hi", "chosen": "a", "rejected": "b"}),
    ],
)
def test_each_form_becomes_a_row(tmp_path, record, row):
    assert read(tmp_path, "a.jsonl", jsonl([record])) == [row]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", "", "there are no rows"),
        ("a.csv", "prompt,completion\n", "there are no rows"),
        ("a.jsonl", "\n", "there are no rows"),
        ("a.xlsx", "PK", "a.xlsx is not read: it is a spreadsheet; save each sheet as CSV"),
        ("a.tar.gz", "", "it is an archive; unpack it"),
        ("a.pdf", "%PDF", "a data file's name ends in one of .jsonl"),
        ("a.jsonl.gz", jsonl(ROWS), "can't be read as gz"),
        ("a.csv.gz", gzip.compress(CSV.encode(), mtime=0)[:-12], "can't be read as gz"),
        ("a.txt", '{"text": "a"}\n{"text": "b",}', "starts on line 2 is broken"),
        ("a.txt", '["a",\n "b"]', 'item 1: "a" is not an object'),
        ("a.json", json.dumps({"data": ROWS}), 'if the items of "data" are the rows, save that list alone'),
        ("a.csv", "Is it open today?,Yes\nAnd tomorrow?,No\n", "add a header if there is none"),
        ("a.txt", "{'text': 'a'}", "starts on line 1 is broken"),
        ("a.csv", CSV.encode("cp1252"), "save it as UTF-8"),
        ("a.jsonl", jsonl(ROWS).encode("utf-16"), "save it as UTF-8"),
        ("a.csv", "prompt,completion\na,b\nc,\n", "a.csv row 3: completion is empty"),
        ("a.csv", "prompt,completion\na\n", "a.csv row 2: completion is empty"),
        ("a.csv", "prompt,completion\na,b,c\n", "row 2 has 3 cells, and the header has 2"),
        ("a.csv", "prompt,completion,\na,b,c\n", '"c" is in a column with no name'),
        ("a.csv", 'prompt,completion\na,"b" c\n', "not well-formed CSV"),
        ("a.csv", 'prompt,completion\na,b\nc,"d\ne,f\n', "not well-formed CSV"),
        ("a.csv", "My tickets\n\nticket,queue\na,b\n", 'row 4: the columns are "ticket", "queue", but'),
        ("a.csv", "Is it open today?,Yes\nprompt,completion\na,b\n", "row 2 is the header, but the row above it"),
        ("a.csv", "Title\nprompt,completion\na,\n", "a.csv row 3: completion is empty"),
        ("a.csv", "text\na\ntext\nb\n", "row 3 repeats the header"),
        ("a.csv", "text,Text\na,b\n", 'two columns named "text"'),
        ("a.csv", "text,text\na,b\n", 'two columns named "text"'),
        ("a.jsonl", '{"text": "a", "text": "b"}', 'two columns named "text"'),
        ("a.jsonl", '{"text": "a"}\n\n{"text": "b",}', "starts on line 3 is broken"),
        ("a.jsonl", '{"text": "a"}\n{"prompt": "a", "completion": "b"}', "line 2: text is empty or missing"),
        ("a.jsonl", '{"text": true}', "text is true, not text"),
        ("a.jsonl", '{"text": "\\ud83d"}', "half of a \\u escape pair"),
        ("a.json", '["a"]', 'item 1: "a" is not an object'),
        ("a.jsonl", '{"ticket": "a", "queue": "b"}', 'the columns are "ticket", "queue", but'),
        ("a.json", '[{"text": "a"},]', "is broken at line 1, column 16"),
        ("a.json", '[{"text": "a"}\n{"text": "b"}]', "is broken at line 2, column 1"),
        ("a.json", '[{"text": "a"}', "Expecting ',' or ']'"),
        ("a.jsonl", '{"text": "a", "prompt": "b", "completion": "c"}', "set datasetFormat to prompt"),
        ("a.jsonl", jsonl([{"messages": [ASSISTANT, USER]}]), "does not end with the assistant"),
        ("a.jsonl", jsonl([{"messages": [USER | {"role": "narrator"}]}]), "a role of system, user, assistant"),
        ("a.jsonl", jsonl([{"messages": [USER, ASSISTANT | {"tool_calls": [1]}]}]), "which is no function with a name"),
        ("a.csv", "messages\n[{'role': 'user'}]", "not a list in JSON"),
        ("a.jsonl", '// tickets\n{"text": "a"}', 'near "// tickets'),
        ("a.parquet", "not parquet", "can't be read as parquet"),
    ],
)
def test_what_is_broken_or_ambiguous_is_refused_with_its_cause(tmp_path, name, content, expected):
    with pytest.raises(Failure, match=re.escape(expected)) as caught:
        read(tmp_path, name, content)
    assert caught.value.reason == "BadDataset"


def test_dataset_format_settles_columns_that_fit_two_forms(tmp_path, capsys):
    content = '{"text": "a", "prompt": "b", "completion": "c"}'
    assert read(tmp_path, "a.jsonl", content, datasetFormat="prompt") == [{"prompt": "b", "completion": "c"}]
    assert 'the column "text" is not used' in capsys.readouterr().err


def test_a_messages_other_keys_are_left_out_with_a_note(tmp_path, capsys):
    content = jsonl([{"messages": [USER | {"id": "7"}, ASSISTANT]}])
    assert read(tmp_path, "a.jsonl", content) == [{"messages": [USER, ASSISTANT]}]
    assert 'key "id" is not used' in capsys.readouterr().err


def test_columns_for_the_other_objective_say_so(tmp_path):
    with pytest.raises(Failure, match="these need objective dpo"):
        read(tmp_path, "a.csv", "prompt,chosen,rejected\na,b,c\n", "sft")


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.jsonl").open("wb") as file:
        file.truncate(50 * 2**30 + 1)
    with pytest.raises(Failure, match="over the limit of 50 GiB"):
        read_path(tmp_path / "a.jsonl", "sft", parse({}, "lora", "sft"))
