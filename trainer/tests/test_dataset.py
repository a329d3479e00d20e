"""Where a dataset is found, which rows are held out, and the check command."""

import contextlib
import gzip
import json
import subprocess
import sys
from unittest import mock

import pytest

from runs import SAMPLE_DATASET, SAMPLE_ROWS, Run, jsonl, rows_of
from trainer.check import check_dataset
from trainer.checkpoints import Checkpoints
from trainer.data.dataset import read_named, read_path, rows_of_run
from trainer.data.splits import hold_out
from trainer.parameters import parse
from trainer.report import Failure


def load(run, **given):
    parameters = parse(given, "lora", "sft")
    rows = read_named(run.settings, parameters)
    hold_out(rows, parameters)
    return rows


def texts(part):
    return [row["text"] for _, row in part]


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(jsonl({"text": line} for line in lines))


def test_a_config_map_comes_before_the_volume_and_is_read_once(tmp_path):
    run = Run(tmp_path, None)
    mount = run.settings.config_map_dir
    write(mount / "..2026_01_01" / "train.jsonl", "a", "b")
    (mount / "..data").symlink_to("..2026_01_01")
    (mount / "train.jsonl").symlink_to("..data/train.jsonl")
    assert texts(load(run, heldOutFraction="0").train) == ["a", "b"]


@pytest.mark.parametrize("name", ["rows.jsonl", "datasets/rows.jsonl"])
def test_an_absent_config_map_leaves_the_volume(tmp_path, name):
    run = Run(tmp_path, None, dataSetName=name)
    (run.settings.config_map_dir / "..data").mkdir(parents=True)
    rows = load(run)
    assert (len(rows.train), len(rows.held_out)) == (72, 8)


def test_a_folder_is_read_whole_and_its_test_file_is_held_out(tmp_path):
    run = Run(tmp_path, None, dataSetName="tickets")
    folder = run.volume / "datasets" / "tickets"
    write(folder / "train.jsonl", "a")
    write(folder / "more" / "latest.jsonl", "b")
    write(folder / "test.jsonl", "c")
    (folder / "extra.csv").write_text("Text\nd\n")
    (folder / "lost.xlsx").touch()
    rows = load(run)
    assert (texts(rows.train), texts(rows.held_out)) == (["d", "b", "a"], ["c"])
    assert "lost.xlsx is not read" in rows.notes[0]


@pytest.mark.parametrize(
    ("trained", "held_out"),
    [
        (["data"], ["test"]),
        (["training/data"], ["training/test"]),
        (["constraints_train"], ["constraints_test"]),
        (["test/train", "latest"], ["test/part-1", "Val2"]),
        (["dev"], ["test"]),
        (["test"], []),
        (["eval-1", "eval-2"], []),
    ],
)
def test_a_files_own_name_says_first_whether_it_is_held_out(tmp_path, trained, held_out):
    for name in trained + held_out:
        write(tmp_path / f"{name}.jsonl", name)
    rows = read_path(tmp_path, "sft", parse({}, "lora", "sft"))
    assert (set(texts(rows.train)), set(texts(rows.held_out))) == (set(trained), set(held_out))
    assert len(rows.notes) == (2 if "dev" in trained or "eval-1" in trained else len(held_out))


def test_a_run_that_an_earlier_release_began_on_its_test_file_keeps_its_rows(tmp_path):
    run, parameters = Run(tmp_path, None, dataSetName="set"), parse({"heldOutFraction": "0"}, "lora", "sft")
    write(run.volume / "datasets" / "set" / "data.jsonl", "a")
    write(run.volume / "datasets" / "set" / "test.jsonl", "b")
    assert texts(rows_of_run(run.settings, parameters).train) == ["a"]
    checkpoint = run.output / "checkpoints" / "checkpoint-1"
    checkpoint.mkdir(parents=True)
    (checkpoint / f"complete-{rows_of({'text': 'a'}, {'text': 'b'}).train.fingerprint}").touch()
    rows = rows_of_run(run.settings, parameters)
    assert texts(rows.train) == ["a", "b"]
    assert rows.notes == ["test.jsonl is trained on, though it is named like a file to hold out"]


TRANSCRIPT = "\n\nHuman: Q\n\nAssistant: "
ANSWER = {"role": "assistant", "content": "A"}
WITH_CATEGORY = '{"text": "a", "category": "x"}'


@pytest.mark.parametrize(
    ("objective", "files", "began_with"),
    [
        ("sft", {"a.txt": '{"text": "a"}'}, [{"text": '{"text": "a"}'}]),
        ("sft", {"a.txt": "prompt,completion\nQ,A"}, [{"text": "prompt,completion\nQ,A"}]),
        ("sft", {"a.txt": "User: Q\n\nAssistant: A"}, [{"text": "User: Q"}, {"text": "Assistant: A"}]),
        ("sft", {"a.txt": "About", "b.xlsx": ""}, [{"text": "About"}]),
        ("sft", {"a.jsonl": WITH_CATEGORY}, [{"text": "a"}]),
        ("sft", {"a.csv": "role,text\nuser,Q"}, [{"text": "Q"}]),
        ("sft", {"a.csv": "text\na", "b.csv.gz": "text\nb", "c.txt": '{"text": "c"}'}, [{"text": "a"}]),
        # Each release held out other files, and this one refuses the column.
        ("sft", {"a.jsonl": WITH_CATEGORY, "test.csv": "text\nb"}, [{"text": "a"}]),
        ("sft", {"a.jsonl": WITH_CATEGORY, "test.csv": "text\nb"}, [{"text": "a"}, {"text": "b"}]),
        ("sft", {"a.jsonl": jsonl([row := {"prompt": TRANSCRIPT, "completion": " A"}])}, [row]),
        ("dpo", {"a.jsonl": jsonl([row := {"chosen": TRANSCRIPT + "A", "rejected": TRANSCRIPT + "B"}])}, [row]),
        # The first release left out whatever it did not know.
        ("sft", {"a.csv": "prompt,completion,input,label\nQ,A,I,false"}, [{"prompt": "Q", "completion": "A"}]),
        ("sft", {"a.json": jsonl([{"messages": [ANSWER | {"thinking": "Hm"}]}])}, [{"messages": [ANSWER]}]),
        ("sft", {"a.jsonl": '{"text": "a", "parallel_tool_calls": false, "queue": "x"}'}, [{"text": "a"}]),
        ("grpo", {"a.csv": "prompt,reference\nQ,7"}, [{"prompt": "Q"}]),
    ],
)
def test_a_run_resumes_on_the_rows_that_an_earlier_release_read(tmp_path, objective, files, began_with):
    run = Run(tmp_path, None, dataSetName="set", objective=objective)
    parameters = parse({"heldOutFraction": "0"}, "lora", objective)
    (folder := run.volume / "datasets" / "set").mkdir()
    for name, text in files.items():
        (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    with contextlib.suppress(Failure):
        assert [row for _, row in rows_of_run(run.settings, parameters).train] != began_with

    (checkpoint := run.output / "checkpoints" / "checkpoint-1").mkdir(parents=True)
    (checkpoint / f"complete-{rows_of(*began_with).train.fingerprint}").touch()
    rows = rows_of_run(run.settings, parameters)
    assert [row for _, row in rows.train] == began_with
    assert rows.running_text == ("a.txt" in files)

    # Its next checkpoint records the rules, so that no others are tried.
    Checkpoints(checkpoint.parent, rows.train.fingerprint, rows.rules).path(2).mkdir()
    Checkpoints(checkpoint.parent, rows.train.fingerprint, rows.rules).mark_complete(2)
    with mock.patch("trainer.data.dataset.read_named", wraps=read_named) as read:
        assert [row for _, row in rows_of_run(run.settings, parameters).train] == began_with
    assert read.call_count == 1


def test_a_held_out_row_has_no_twin_in_training(tmp_path):
    rows = load(Run(tmp_path, None, rows=[{"text": str(n % 20)} for n in range(100)]))
    assert len(rows.held_out) == 10
    assert not set(texts(rows.held_out)) & set(texts(rows.train))


def test_a_misspelt_file_gets_the_nearest_name(tmp_path):
    assert "did you mean rows.jsonl?" in Run(tmp_path, None, dataSetName="row.jsonl").failure("BadDataset")


def test_a_path_cannot_leave_the_volume(tmp_path):
    write(tmp_path / "outside.jsonl", "a", "b")
    assert "is not a ConfigMap" in Run(tmp_path, None, dataSetName="../../outside.jsonl").failure("BadDataset")


def test_an_id_is_streamed_up_to_max_rows(tmp_path, monkeypatch):
    # The library takes a local folder in place of a repository of the same name.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    write(tmp_path / "owner" / "rows" / "train.jsonl", "a", "b", "c")
    run = Run(tmp_path / "first", None, dataSetName="owner/rows")
    rows = load(run, maxRows="2", heldOutFraction="0")
    assert texts(rows.train) == ["a", "b"]
    assert rows.notes == ["rows after the first 2 are left out (maxRows)"]
    run = Run(tmp_path / "second", None, dataSetName="owner/rows", parameters={"datasetSplit": "trian"})
    assert "datasetSplit" in run.failure("BadDataset")


@pytest.mark.parametrize(("status", "code"), [(404, "RepoNotFound"), (403, "GatedRepo")])
def test_an_id_that_the_hub_refuses_is_a_bad_dataset(tmp_path, refusing_hub, status, code):
    refusing_hub.status, refusing_hub.error_code = status, code
    assert "hfToken" in Run(tmp_path, None, dataSetName="owner/rows").failure("BadDataset")


def test_a_hub_that_is_down_is_worth_a_retry(tmp_path, refusing_hub, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    refusing_hub.status, refusing_hub.error_code = 503, "Down"
    Run(tmp_path, None, dataSetName="owner/rows").failure("Error")


def test_check_prints_the_rows():
    done = subprocess.run([sys.executable, "-m", "trainer", "check", SAMPLE_DATASET], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [json.loads(line) for line in done.stdout.splitlines()] == SAMPLE_ROWS
    labels, summary = done.stderr.splitlines()
    assert labels.startswith('note: rows for each of the 8 label(s): "Queue: technical. Priority: normal." 15, ')
    assert summary == "72 rows to train on and 8 held out, in the form prompt"


def test_check_prints_nothing_but_rows_however_large_the_file(monkeypatch, capsys):
    monkeypatch.setattr("trainer.data.rows.PART_BYTES", 100)
    assert check_dataset(SAMPLE_DATASET, None, None, []) == 0
    assert [json.loads(line) for line in capsys.readouterr().out.splitlines()] == SAMPLE_ROWS


def test_check_with_a_model_finds_long_rows(tiny, capsys):
    assert check_dataset(SAMPLE_DATASET, None, str(tiny), []) == 0
    assert check_dataset(SAMPLE_DATASET, None, str(tiny), ["maxLength=10"]) == 1
    assert "BadDataset: 80 row(s) exceed maxLength of 10" in capsys.readouterr().err
