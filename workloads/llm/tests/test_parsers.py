"""Each family's parsers, chosen from the chat templates that its models really have, of which TRL keeps copies."""

import json
import os
from importlib.resources import files

import pytest

import launch
from served_model import read_model

THINKS, ONLY_IF_ASKED = "--reasoning-parser=qwen3", '--default-chat-template-kwargs={"enable_thinking": false}'


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    monkeypatch.setattr("os.environ", dict(os.environ))


def template(name):
    return (files("trl") / "chat_templates" / f"{name}.jinja").read_text()


def flags_for(folder, config, text, *given, tokens=""):
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": text, "added": tokens}))
    arguments = [str(folder), *given]
    return launch.default_flags(arguments, read_model(launch.read_flags(arguments)), launch.read_flags(arguments))


@pytest.mark.parametrize(
    ("model_type", "name", "parser", "more"),
    [
        ("qwen3", "qwen3", "hermes", [THINKS]),
        ("qwen3_moe", "qwen3", "hermes", [THINKS]),
        ("qwen3_moe", "qwen3_instruct_2507", "hermes", []),
        ("qwen2", "qwen2_5", "hermes", []),
        ("qwen3_5", "qwen3_5_think", "qwen3_xml", [THINKS]),
        ("qwen3_5", "qwen3_5_nothink", "qwen3_xml", [THINKS, ONLY_IF_ASKED]),
        ("llama", "llama3_1", "llama3_json", []),
        ("llama", "llama3_2", "llama3_json", []),
        ("gpt_oss", "gptoss", "openai", []),
        ("gemma4", "gemma3", "gemma4", ["--reasoning-parser=gemma4"]),
    ],
)
def test_a_family_gets_its_parsers(tmp_path, model_type, name, parser, more):
    flags = flags_for(tmp_path, {"model_type": model_type}, template(name), tokens="<|python_tag|>")
    assert flags == ["--enable-auto-tool-choice", f"--tool-call-parser={parser}", *more]
    assert "LAUNCHER_FORCED_TOOLS" not in os.environ


def test_qwen3_coder_writes_xml_and_does_not_think(tmp_path):
    without_thought = template("qwen3_5_think").rpartition("add_generation_prompt")[0] + "add_generation_prompt %}"
    assert flags_for(tmp_path, {"model_type": "qwen3_moe"}, without_thought)[1:] == ["--tool-call-parser=qwen3_xml"]


def test_mistral_is_known_by_its_template_or_by_its_own_tokenizer(tmp_path):
    assert flags_for(tmp_path, {"model_type": "mistral"}, "[TOOL_CALLS]")[1] == "--tool-call-parser=mistral"
    (tmp_path / "tekken.json").write_text("{}")
    assert flags_for(tmp_path, {}, None)[1] == "--tool-call-parser=mistral"


@pytest.mark.parametrize(("model_type", "name"), [("llama", "llama3"), ("llama", "llama3_1"), ("glm4_moe", "glm4moe")])
def test_any_other_model_takes_forced_calls_unless_its_args_name_a_parser(tmp_path, model_type, name):
    flags_for(tmp_path, {"model_type": model_type}, template(name), "--tool_call_parser", "glm45")
    assert "LAUNCHER_FORCED_TOOLS" not in os.environ
    assert flags_for(tmp_path, {"model_type": model_type}, template(name))[1:] == ["--tool-call-parser=hermes"]
    assert "LAUNCHER_FORCED_TOOLS" in os.environ


def test_the_users_own_choices_stand(tmp_path):
    qwen3 = {"model_type": "qwen3"}, template("qwen3")
    assert flags_for(tmp_path, *qwen3, "--config", "/models/vllm.yaml") == []
    assert flags_for(tmp_path, *qwen3, "--runner=pooling") == []
    assert THINKS not in flags_for(tmp_path, *qwen3, "--structured-outputs-config.reasoning_parser=deepseek_r1")
    assert THINKS not in flags_for(tmp_path, *qwen3, "--chat-template", template("qwen2_5"))
