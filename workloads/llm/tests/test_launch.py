"""The launcher, with a stand-in for vllm. The trainer's tests give it adapters that were really trained."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import launch

MODEL = "Qwen/Qwen3-0.6B"


def adapter(folder, **config):
    folder.mkdir()
    usual = {"peft_type": "LORA", "r": 16, "lora_alpha": 16, "target_modules": ["q_proj"], "bias": "none"}
    (folder / "adapter_config.json").write_text(json.dumps(usual | {"base_model_name_or_path": MODEL} | config))
    save_file({"q_proj.lora_A.weight": np.ones((16, 8))}, folder / "adapter_model.safetensors", {"format": "pt"})
    return str(folder)


def served(command):
    return [json.loads(module)["name"] for module in command[command.index("--lora-modules") + 1 :]]


def test_it_becomes_vllm_with_every_argument_intact(tmp_path):
    vllm = tmp_path / "vllm"
    vllm.write_text("#!/bin/sh\nprintf '%s\\n' \"$@\"\n")
    vllm.chmod(0o755)
    folder = adapter(tmp_path / "a, b=$(c)")
    command = [sys.executable, launch.__file__, json.dumps({"tuned": folder}), MODEL, "--api-key", "x y"]
    done = subprocess.run(command, env=os.environ | {"PATH": str(tmp_path)}, capture_output=True, text=True, check=True)
    *flags, module = done.stdout.splitlines()
    capacity = ["--max-lora-rank=16", "--max-loras=1", "--max-cpu-loras=1"]
    assert flags == ["serve", MODEL, "--api-key", "x y", *capacity, "--enable-lora", "--lora-modules"]
    assert json.loads(module) == {"name": "tuned", "path": folder}


@pytest.mark.parametrize(("handler", "exit_code"), [("signal.SIG_DFL", 143), ("lambda *_: exit(7)", 7)])
def test_sigterm_reaches_vllm_whether_or_not_it_has_a_handler_yet(tmp_path, handler, exit_code):
    vllm = tmp_path / "vllm"
    program = f"import signal, sys; signal.signal(signal.SIGTERM, {handler}); print(flush=True); sys.stdin.read()"
    vllm.write_text(f"#!/bin/sh\nexec '{sys.executable}' -c '{program}'\n")
    vllm.chmod(0o755)
    as_process_1 = f"import os, runpy; os.getpid = lambda: 1; runpy.run_path({launch.__file__!r}, run_name='__main__')"
    command, pipes = [sys.executable, "-c", as_process_1, "{}", MODEL], subprocess.PIPE
    with subprocess.Popen(command, env=os.environ | {"PATH": str(tmp_path)}, stdin=pipes, stdout=pipes) as pod:
        pod.stdout.readline()
        pod.terminate()
        # Not -15: process 1 dies only if it handles the signal itself.
        assert pod.wait(60) == exit_code


def test_sigterm_ends_a_launcher_that_waits_for_the_volume(tmp_path):
    os.mkfifo(tmp_path / "adapter_config.json")
    command = [sys.executable, launch.__file__, json.dumps({"a": str(tmp_path)}), MODEL]
    with subprocess.Popen(command) as pod, (tmp_path / "adapter_config.json").open("w"):
        pod.terminate()
        assert pod.wait(60) == 0


@pytest.mark.parametrize(("rank", "flag"), [(4, "16"), (24, "32"), (64, "64"), (300, "320")])
def test_the_highest_rank_is_rounded_up_to_one_that_vllm_takes(tmp_path, rank, flag):
    command = launch.command({"a": adapter(tmp_path / "a", r=rank), "b": adapter(tmp_path / "b", r=8)}, [MODEL])
    assert f"--max-lora-rank={flag}" in command


@pytest.mark.parametrize("given", [["--max-lora-rank", "32"], ["--max_lora_rank=32"]])
def test_the_users_own_limit_stands(tmp_path, capsys, given):
    command = launch.command({"a": adapter(tmp_path / "a", r=64), "b": adapter(tmp_path / "b")}, [MODEL, *given])
    assert [flag for flag in command if "rank" in flag and flag.startswith("--")] == given[:1]
    assert served(command) == ["b"]
    assert "its rank is 64, and --max-lora-rank allows 1 to 32" in capsys.readouterr().out


def test_the_users_own_adapters_are_kept(tmp_path):
    command = launch.command({"a": adapter(tmp_path / "a")}, [MODEL, "--lora-modules", "own=owner/adapter"])
    assert command[-3:-1] == ["--lora-modules", "own=owner/adapter"]


def test_a_name_that_the_users_own_adapters_have_is_left_out(tmp_path, capsys):
    adapters = {name: adapter(tmp_path / name) for name in "abc"}
    command = launch.command(adapters, [MODEL, "--lora-modules", "a=/own", '{"name": "b", "path": "/own"}'])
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
    command = launch.command({str(n): adapter(tmp_path / str(n), r=rank) for n in range(count)}, [MODEL, *given])
    assert [flag for flag in command[3 + len(given) :] if flag.startswith("--") and "-loras=" in flag] == added


def test_no_more_adapters_are_kept_than_the_pods_memory_allows(tmp_path, monkeypatch):
    adapters = {str(n): adapter(tmp_path / str(n), r=256) for n in range(5)}
    monkeypatch.setattr("launch.MAX_CACHED_BYTES", 3 * (tmp_path / "0" / "adapter_model.safetensors").stat().st_size)
    assert "--max-cpu-loras=3" in launch.command(adapters, [MODEL])


def test_with_no_adapters_the_arguments_are_vllms_alone():
    given = [MODEL, "--shutdown-timeout=60", "--max-loras=many"]
    assert launch.command({}, given) == ["vllm", "serve", *given]


@pytest.mark.parametrize(
    ("model_type", "layers"),
    [("qwen3", "model.layers"), ("qwen3_5", "model.language_model.layers"), ("llama4", "language_model.model.layers")],
)
def test_layers_are_served_under_the_names_that_vllm_looks_for(tmp_path, monkeypatch, model_type, layers):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    folder = adapter(tmp_path / "a", base_model_name_or_path=str(tmp_path))
    weights, name = np.arange(6.0), "base_model.model.{}.0.q_proj.lora_A.weight"
    save_file({name.format("model.layers"): weights}, f"{folder}/adapter_model.safetensors")
    path = json.loads(launch.command({"a": folder}, [str(tmp_path)])[-1])["path"]
    np.testing.assert_equal(load_file(f"{path}/adapter_model.safetensors"), {name.format(layers): weights})
    assert list(load_file(f"{folder}/adapter_model.safetensors")) == [name.format("model.layers")]


def add_a_head(folder):
    save_file({"base_model.model.score.weight": np.ones(2)}, folder / "adapter_model.safetensors")


def cut_short(folder):
    os.truncate(folder / "adapter_model.safetensors", 500)


@pytest.mark.parametrize(
    ("config", "damage", "why"),
    [
        ({"base_model_name_or_path": "other/model"}, None, "tuned from other/model, but the served model is Qwen"),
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
        ({}, lambda folder: (folder / "adapter_model.safetensors").unlink(), "No such file"),
        ({}, lambda folder: (folder / "adapter_config.json").write_text("{"), "adapter_config.json is not JSON"),
        ({}, lambda folder: (folder / "adapter_config.json").rename(folder / "config.json"), "with llm.model"),
        ({}, lambda folder: folder.rename(folder.with_name("moved")), "no such folder"),
    ],
)
def test_a_bad_adapter_is_left_out_and_the_rest_are_served(tmp_path, capsys, config, damage, why):
    adapters = {"bad": adapter(tmp_path / "bad", **config), "good": adapter(tmp_path / "good")}
    if damage:
        damage(tmp_path / "bad")
    assert served(launch.command(adapters, [MODEL])) == ["good"]
    assert why in capsys.readouterr().out


def test_with_no_adapter_left_the_base_model_is_still_served(tmp_path):
    assert launch.command({"a": str(tmp_path / "missing")}, [MODEL]) == ["vllm", "serve", MODEL]
