"""Adapters that are fixed at the start. The trainer's tests give the launcher adapters that were really trained."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import launch
from adapter_check import Adapter, Refusal
from fixed_adapters import lora_flags, servable
from lora_room import room_for
from served_model import ServedModel, read_model

MODEL = "/models/qwen"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("LAUNCHER_SCRATCH", str(tmp_path / "scratch"))


def command_for(folders, arguments):
    given = launch.read_flags(arguments)
    model = read_model(given)
    return [*arguments, *lora_flags(servable(folders, model, given, Path(tempfile.mkdtemp())), model, given)]


def adapter(folder, **config):
    folder.mkdir()
    usual = {"peft_type": "LORA", "r": 16, "lora_alpha": 16, "target_modules": ["q_proj"], "bias": "none"}
    (folder / "adapter_config.json").write_text(json.dumps(usual | {"base_model_name_or_path": MODEL} | config))
    save_file({"q_proj.lora_A.weight": np.ones((16, 8))}, folder / "adapter_model.safetensors", {"format": "pt"})
    return str(folder)


def served(command):
    return [json.loads(module)["name"] for module in command[command.index("--lora-modules") + 1 :]]


def launcher(tmp_path, vllm, *arguments, **environment):
    (tmp_path / "vllm").write_text(f"#!/bin/sh\n{vllm}\n")
    (tmp_path / "vllm").chmod(0o755)
    environment = os.environ | environment | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, launch.__file__, *arguments], env=environment, **pipes)


PRINT_ARGUMENTS = "printf '%s\\n' \"$@\""
GUARD = "--middleware=launcher_guard.Guard"


def test_vllm_gets_every_argument_intact_and_the_pods_own_copy(tmp_path):
    folder = adapter(tmp_path / "a, b=$(c)")
    pod = launcher(tmp_path, PRINT_ARGUMENTS, json.dumps({"tuned": folder}), MODEL, "--api-key", "x y", "--port=0")
    *flags, module = pod.communicate()[0].splitlines()
    capacity = ["--max-lora-rank=16", "--max-loras=1", "--max-cpu-loras=1", "--enable-lora"]
    assert flags == ["serve", MODEL, GUARD, "--api-key", "x y", "--port=0", *capacity, "--lora-modules"]
    assert json.loads(module) == {"name": "tuned", "path": f"{tmp_path}/scratch/adapters/0"}


@pytest.mark.parametrize(("release", "is_known"), [("0.10.1", False), ("0.30.0+cu129", True), ("1.0.0", True)])
def test_an_older_vllm_gets_none_of_the_newer_flags(tmp_path, release, is_known):
    (tmp_path / "vllm-0.dist-info").mkdir()
    (tmp_path / "vllm-0.dist-info/METADATA").write_text(f"Name: vllm\nVersion: {release}\n")
    (tmp_path / "config.json").write_text('{"model_type": "gpt_oss"}')
    environment = {"PYTHONPATH": str(tmp_path), "LAUNCHER_NEWER_FLAGS": "--max-model-len=auto"}
    given = ["--max-model-len=auto", "--port=0"]
    flags = launcher(tmp_path, PRINT_ARGUMENTS, "{}", str(tmp_path), *given, **environment).communicate()[0].split()
    assert flags[3:] == (["--enable-auto-tool-choice", "--tool-call-parser=openai", *given] if is_known else given[1:])


def test_a_vllm_that_was_never_healthy_is_killed_at_once(tmp_path):
    with launcher(tmp_path, "trap '' TERM; echo; read never", "{}", MODEL, "--port=0") as pod:
        pod.stdout.readline()
        pod.terminate()
        assert pod.wait(60) == 0
        assert pod.stdout.read() == "", "the pipe ends only once vLLM has gone too"


def test_sigterm_ends_a_launcher_that_waits_for_the_volume(tmp_path):
    os.mkfifo(tmp_path / "config.json")
    with launcher(tmp_path, "", "{}", str(tmp_path), "--port=0") as pod, (tmp_path / "config.json").open("w"):
        pod.terminate()
        assert pod.wait(60) == 0


@pytest.mark.parametrize(("rank", "flag"), [(4, "16"), (24, "32"), (64, "64"), (300, "320")])
def test_the_highest_rank_is_rounded_up_to_one_that_vllm_takes(tmp_path, rank, flag):
    command = command_for({"a": adapter(tmp_path / "a", r=rank), "b": adapter(tmp_path / "b", r=8)}, [MODEL])
    assert f"--max-lora-rank={flag}" in command


@pytest.mark.parametrize("given", [["--max-lora-rank", "32"], ["--max_lora_rank=32"]])
def test_the_users_own_limit_stands(tmp_path, capsys, given):
    command = command_for({"a": adapter(tmp_path / "a", r=64), "b": adapter(tmp_path / "b")}, [MODEL, *given])
    assert [flag for flag in command if "rank" in flag and flag.startswith("--")] == given[:1]
    assert served(command) == ["b"]
    assert "its rank is 64, and --max-lora-rank allows 1 to 32" in capsys.readouterr().out


def test_the_users_own_adapters_are_kept(tmp_path):
    command = command_for({"a": adapter(tmp_path / "a")}, [MODEL, "--lora-modules", "own=owner/adapter"])
    assert command[-3:-1] == ["--lora-modules", "own=owner/adapter"]


def test_a_name_that_the_users_own_adapters_have_is_left_out(tmp_path, capsys):
    adapters = {name: adapter(tmp_path / name) for name in "abc"}
    command = command_for(adapters, [MODEL, "--lora-modules", "a=/own", '{"name": "b", "path": "/own"}'])
    assert [json.loads(module)["name"] for module in command[-2:]] == ["b", "c"]
    assert capsys.readouterr().out.count("has one of that name") == 2


@pytest.mark.parametrize(
    ("count", "rank", "given", "added"),
    [
        (3, 16, [], ["--max-loras=3", "--max-cpu-loras=3"]),
        (12, 16, [], ["--max-loras=8", "--max-cpu-loras=12"]),
        (3, 128, [], ["--max-loras=2", "--max-cpu-loras=3"]),
        (3, 512, [], ["--max-loras=1", "--max-cpu-loras=3"]),
        (1, 16, ["--lora-modules", "own=/own"], ["--max-loras=2", "--max-cpu-loras=2"]),
        (3, 16, ["--max_loras", "6"], ["--max-cpu-loras=6"]),
        (3, 16, ["--max-cpu-loras=2"], ["--max-loras=2"]),
    ],
)
def test_adapters_share_a_batch_and_stay_in_memory(tmp_path, count, rank, given, added):
    command = command_for({str(n): adapter(tmp_path / str(n), r=rank) for n in range(count)}, [MODEL, *given])
    assert [flag for flag in command[1 + len(given) :] if flag.startswith("--") and "-loras=" in flag] == added


def test_no_more_adapters_are_kept_than_the_pods_memory_allows(tmp_path, monkeypatch):
    adapters = {str(n): adapter(tmp_path / str(n), r=256) for n in range(5)}
    monkeypatch.setattr("lora_room.MAX_CACHED_BYTES", 3 * (tmp_path / "0" / "adapter_model.safetensors").stat().st_size)
    assert "--max-cpu-loras=3" in command_for(adapters, [MODEL])


@pytest.mark.parametrize(("sizes", "cached"), [((28, 1024, 3072), 58), ((32, 4096, 14336), 11), ((80, 8192, 28672), 2)])
def test_runs_adapters_get_as_much_memory_as_the_largest_would_fill(sizes, cached):
    """The sizes are those of Qwen3-0.6B, and of Llama 3.1 with 8 and 70 billion weights."""
    config = dict(zip(("num_hidden_layers", "hidden_size", "intermediate_size"), sizes, strict=True))
    room = room_for([], ServedModel(MODEL, config), launch.read_flags([MODEL]), later_rank=64)
    assert room.flags == ["--max-lora-rank=64", "--max-loras=2", f"--max-cpu-loras={cached}", "--enable-lora"]


def test_a_mixture_of_experts_has_room_for_attention_alone_unless_more_is_asked_for():
    model, given = ServedModel(MODEL, {"text_config": {"num_experts": 128}}), launch.read_flags([MODEL])
    attention, wide = (Adapter(Path(), 16, 1, frozenset(layers)) for layers in (["o_proj"], ["o_proj", "up_proj"]))
    room = room_for([], model, given, later_rank=64)
    assert "--lora-target-modules" in room.flags
    room.admit(attention)
    with pytest.raises(Refusal, match="it adapts up_proj"):
        room.admit(wide)
    assert not room_for([wide], model, given).attention_only
    assert not room_for([], model, launch.read_flags([MODEL, "--lora-target-modules", "up_proj"]), 64).attention_only


@pytest.mark.parametrize(
    ("model_type", "layers"),
    [("qwen3", "model.layers"), ("qwen3_5", "model.language_model.layers"), ("llama4", "language_model.model.layers")],
)
def test_layers_are_served_under_the_names_that_vllm_looks_for(tmp_path, model_type, layers):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    folder = adapter(tmp_path / "a", base_model_name_or_path=str(tmp_path))
    weights, name = np.arange(6.0), "base_model.model.{}.0.q_proj.lora_A.weight"
    save_file({name.format("model.layers"): weights}, f"{folder}/adapter_model.safetensors")
    path = json.loads(command_for({"a": folder}, [str(tmp_path)])[-1])["path"]
    np.testing.assert_equal(load_file(f"{path}/adapter_model.safetensors"), {name.format(layers): weights})
    assert list(load_file(f"{folder}/adapter_model.safetensors")) == [name.format("model.layers")]


def add_a_head(folder):
    save_file({"base_model.model.score.weight": np.ones(2)}, folder / "adapter_model.safetensors")


def add_a_long_name(folder):
    save_file({"x" * 5_000_000 + ".lora_A.weight": np.ones(2)}, folder / "adapter_model.safetensors")


def cut_short(folder):
    os.truncate(folder / "adapter_model.safetensors", 500)


@pytest.mark.parametrize(
    ("config", "damage", "why"),
    [
        (
            {"base_model_name_or_path": "other/model"},
            None,
            "tuned from other/model, but the served model is /models/qwen. If they",
        ),
        ({"base_model_name_or_path": "\ud800"}, None, "tuned from \\ud800"),
        ({}, add_a_long_name, "it holds xxx"),
        ({"r": 1024}, None, "its rank is 1024"),
        ({"r": None}, None, "its files are not PEFT's"),
        ({"use_dora": True}, None, "use_dora=True"),
        ({"modules_to_save": ["lm_head"]}, None, "modules_to_save"),
        ({"bias": "all"}, None, "bias=all"),
        ({"lora_bias": True}, None, "lora_bias=True"),
        ({"trainable_token_indices": [3]}, None, "trainable_token_indices=[3]"),
        ({"rank_pattern": {"q_proj": 64}}, None, "rank_pattern"),
        ({"init_lora_weights": "pissa_niter_4"}, None, "init_lora_weights=pissa"),
        ({}, add_a_head, "it holds base_model.model.score.weight"),
        ({"peft_type": "IA3"}, None, "not a LoRA adapter"),
        ({}, cut_short, "cut short"),
        ({}, lambda folder: (folder / "adapter_model.safetensors").write_text("version https://git-lfs"), "damaged"),
        ({}, lambda folder: (folder / "adapter_model.safetensors").unlink(), "no file adapter_model"),
        ({}, lambda folder: (folder / "adapter_config.json").write_text("{"), "adapter_config.json is not JSON"),
        ({}, lambda folder: (folder / "adapter_config.json").rename(folder / "config.json"), "with llm.model"),
        ({}, lambda folder: folder.rename(folder.with_name("moved")), "no such folder"),
    ],
)
def test_a_bad_adapter_is_left_out_and_the_rest_are_served(tmp_path, capsys, config, damage, why):
    adapters = {"bad": adapter(tmp_path / "bad", **config), "good": adapter(tmp_path / "good")}
    if damage:
        damage(tmp_path / "bad")
    assert served(command_for(adapters, [MODEL])) == ["good"]
    said = capsys.readouterr().out
    assert why in said and len(said) < 500
    assert len(list(tmp_path.glob("tmp*/*"))) == 1, "the refused adapter's copy is still on the disk"


def test_with_no_adapter_left_the_base_model_is_still_served(tmp_path):
    assert command_for({"a": str(tmp_path / "missing")}, [MODEL]) == [MODEL]
