"""The launcher, with a stand-in for vllm. The trainer's tests give it adapters that were really trained."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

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
    assert flags == ["serve", MODEL, "--api-key", "x y", "--max-lora-rank", "16", "--enable-lora", "--lora-modules"]
    assert json.loads(module) == {"name": "tuned", "path": folder}


@pytest.mark.parametrize(("rank", "flag"), [(4, "16"), (24, "32"), (64, "64"), (300, "320")])
def test_the_highest_rank_is_rounded_up_to_one_that_vllm_takes(tmp_path, rank, flag):
    command = launch.command({"a": adapter(tmp_path / "a", r=rank), "b": adapter(tmp_path / "b", r=8)}, [MODEL])
    assert command[command.index("--max-lora-rank") + 1] == flag


@pytest.mark.parametrize("given", [["--max-lora-rank", "32"], ["--max_lora_rank=32"]])
def test_the_users_own_limit_stands(tmp_path, capsys, given):
    command = launch.command({"a": adapter(tmp_path / "a", r=64), "b": adapter(tmp_path / "b")}, [MODEL, *given])
    assert command[:-1] == ["vllm", "serve", MODEL, *given, "--enable-lora", "--lora-modules"]
    assert "its rank is 64, and --max-lora-rank allows 1 to 32" in capsys.readouterr().out


def test_the_users_own_adapters_are_kept(tmp_path):
    command = launch.command({"a": adapter(tmp_path / "a")}, [MODEL, "--lora-modules", "own=owner/adapter"])
    assert command[-3:-1] == ["--lora-modules", "own=owner/adapter"]


def cut_short(folder):
    os.truncate(folder / "adapter_model.safetensors", 500)


@pytest.mark.parametrize(
    ("config", "damage", "why"),
    [
        ({"base_model_name_or_path": "other/model"}, None, "tuned from other/model, but llm.model is Qwen"),
        ({"r": 1024}, None, "its rank is 1024"),
        ({"r": None}, None, "its files are not PEFT's"),
        ({"use_dora": True}, None, "use_dora=True"),
        ({"modules_to_save": ["lm_head"]}, None, "modules_to_save"),
        ({"bias": "all"}, None, "bias=all"),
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
