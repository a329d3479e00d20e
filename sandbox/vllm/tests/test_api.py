"""One server, started by the real launcher, whose answers are compared with those of transformers and PEFT."""

import json
import shutil
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import launch
from stand_in import ENVIRONMENT, Server, free_port, make_adapter

QUESTION = [{"role": "user", "content": "Route this ticket: my card was charged twice."}]
GREEDY = {"temperature": 0, "max_tokens": 12}
# Long enough to be under way while a test does something else.
ENDLESS = {"prompt": "Route", "max_tokens": 100_000, "ignore_eos": True}


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("pod")


@pytest.fixture(scope="module")
def models(base: Path, folder: Path) -> dict[str, Any]:
    return {
        "base": AutoModelForCausalLM.from_pretrained(base),
        "team.v1": make_adapter(base, folder / "team.v1"),
        "wide": make_adapter(base, folder / "wide", 1, r=24, use_rslora=True, target_modules=["v_proj", "up_proj"]),
    }


@pytest.fixture(scope="module")
def server(base: Path, folder: Path, models: dict[str, Any]) -> Iterator[Server]:
    (folder / "vllm").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m vllm_stand_in "$@"\n')
    (folder / "vllm").chmod(0o755)
    # Only vLLM can tell that this adapter has a layer which the model lacks. It must not keep the others down.
    shutil.copytree(folder / "wide", folder / "odd")
    weights = folder / "odd/adapter_model.safetensors"
    weights.write_bytes(weights.read_bytes().replace(b"up_proj", b"no_such"))
    adapters = json.dumps({name: str(folder / name) for name in ("team.v1", "odd", "wide")})
    flags = ["--served-model-name=base", "--max-model-len=200k", "--max-num-seqs=2", "--shutdown-timeout=3"]
    with Server(
        [sys.executable, launch.__file__, adapters, str(base), "--host=127.0.0.1", f"--port={free_port()}", *flags],
        PATH=f"{folder}:{ENVIRONMENT['PATH']}",
        VLLM_API_KEY="key",
        LAUNCHER_SCRATCH=str(folder / "scratch"),
        VLLM_ALLOW_LONG_MAX_MODEL_LEN="1",
        VLLM_ALLOW_RUNTIME_LORA_UPDATING="1",
    ) as server:
        yield server


def expected(base: Path, model: Any, **variables: str) -> str:
    tokenizer = AutoTokenizer.from_pretrained(base)
    prompt = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True, return_tensors="pt", **variables)
    with torch.no_grad():
        output = model.generate(**prompt, do_sample=False, max_new_tokens=GREEDY["max_tokens"])
    return str(tokenizer.decode(output[0, prompt["input_ids"].shape[1] :], skip_special_tokens=True).rstrip("\ufffd"))


def chat(server: Server, **body: Any) -> str:
    reply = server.post("chat/completions", **{"messages": QUESTION} | GREEDY | body)
    return str(reply["choices"][0]["message"]["content"])


def test_it_says_that_it_is_a_stand_in(server: Server) -> None:
    assert "stand-in" in server.log[0]
    assert "X-Stand-In" in server.http.get("/health").raise_for_status().headers


def test_the_launcher_leaves_out_an_adapter_that_stopped_the_server(server: Server) -> None:
    [line] = [line for line in server.log if "left out" in line]
    assert line.startswith("adapter odd is left out: vLLM says: the model has no such layers as") and "no_such" in line


def test_each_name_answers_as_its_own_weights_do(server: Server, base: Path, models: dict[str, Any]) -> None:
    cards = server.http.get("/v1/models").json()["data"]
    assert [(card["id"], card["parent"]) for card in cards] == [("base", None), ("team.v1", "base"), ("wide", "base")]
    answers = {name: expected(base, model) for name, model in models.items()}
    assert len(set(answers.values())) == 3
    for name in ("base", "team.v1", "wide", "base"):
        assert chat(server, model=name) == answers[name]


def test_answers_at_the_same_time_do_not_mix_adapters(server: Server, base: Path, models: dict[str, Any]) -> None:
    other = server.stream("completions", model="wide", **ENDLESS)
    next(other)
    assert chat(server, model="base") == expected(base, models["base"])
    assert chat(server, model="team.v1") == expected(base, models["team.v1"])


def test_the_chat_template_gets_the_requests_variables(server: Server, base: Path, models: dict[str, Any]) -> None:
    answer = expected(base, models["base"], preface="Think hard. " * 9)
    assert chat(server, chat_template_kwargs={"preface": "Think hard. " * 9}) == answer != chat(server)


def test_a_stream_adds_up_to_the_whole_answer_and_its_usage(server: Server) -> None:
    whole = server.post("chat/completions", messages=QUESTION, **GREEDY)
    options = {"include_usage": True}
    first, *pieces, last = server.stream("chat/completions", messages=QUESTION, stream_options=options, **GREEDY)
    assert first["choices"][0]["delta"]["role"] == "assistant"
    text = "".join(piece["choices"][0]["delta"]["content"] for piece in pieces)
    assert text == whole["choices"][0]["message"]["content"]
    assert [piece["choices"][0]["finish_reason"] for piece in pieces] == [None] * 11 + ["length"]
    assert (last["choices"], last["usage"]) == ([], whole["usage"])
    assert whole["usage"]["completion_tokens"] == 12


def test_no_part_of_a_stop_string_is_sent(server: Server) -> None:
    body = {"prompt": "Route this", "seed": 1, "max_tokens": 30}
    text = server.post("completions", **body)["choices"][0]["text"]
    stop = text[10:25]
    pieces = [chunk["choices"][0] for chunk in server.stream("completions", stop=stop, **body)]
    assert "".join(piece["text"] for piece in pieces) == text[:10]
    assert (pieces[-1]["finish_reason"], pieces[-1]["stop_reason"]) == ("stop", stop)


def test_each_prompt_gets_n_answers_of_16_tokens(server: Server) -> None:
    reply = server.post("completions", prompt=[[5, 6], [7]], n=2, seed=0, ignore_eos=True)
    assert len({choice["text"] for choice in reply["choices"]}) == 4
    assert reply["usage"] == {"prompt_tokens": 3, "completion_tokens": 64, "total_tokens": 67}


@pytest.mark.parametrize(
    ("body", "status", "param"),
    [
        ({"model": "other"}, 404, "model"),
        ({"messages": "hello"}, 400, "messages"),
        ({"temperature": -1}, 400, "temperature"),
        ({"max_tokens": 0}, 400, "max_tokens"),
        ({"max_completion_tokens": 200_000}, 400, "input_tokens"),
        ({"stream_options": {"include_usage": True}}, 400, "stream_options"),
        ({"chat_template": "{{ 1 }}"}, 400, "chat_template"),
        ({"response_format": {"type": "json_object"}}, 501, "response_format"),
    ],
)
def test_errors_have_vllms_shape(server: Server, body: dict[str, Any], status: int, param: str) -> None:
    response = server.http.post("/v1/chat/completions", json={"messages": QUESTION} | body)
    error = response.json()["error"]
    assert (response.status_code, error["code"], error["param"]) == (status, status, param)
    assert error["message"] and error["type"]


@pytest.mark.parametrize(("kind", "body"), [("text/plain", '{"prompt": "a"}'), ("application/json", '{"prompt": ')])
def test_a_body_must_be_json_and_say_so(server: Server, kind: str, body: str) -> None:
    response = server.http.post("/v1/completions", content=body, headers={"Content-Type": kind})
    assert response.json()["error"]["code"] == 400


def test_the_key_guards_only_the_paths_that_vllm_guards(server: Server) -> None:
    wrong = {"Authorization": "Bearer other"}
    response = server.http.get("/v1/models", headers=wrong)
    assert (response.status_code, response.json()) == (401, {"error": "Unauthorized"})
    assert server.http.get("/health", headers=wrong).status_code == 200
    assert server.http.post("/invocations", json={"prompt": "a"}, headers=wrong).json()["choices"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_adapters_come_and_go_while_it_runs(server: Server, base: Path, folder: Path) -> None:
    def status(action: str, path: str) -> int:
        body = {"lora_name": "late", "lora_path": str(folder / path)}
        return server.http.post(f"/v1/{action}_lora_adapter", json=body).status_code

    late = make_adapter(base, folder / "late", 2, target_modules=["embed_tokens", "o_proj"])
    make_adapter(base, folder / "too-wide", r=64)
    assert [status("load", path) for path in ("missing", "too-wide", "late", "late")] == [404, 500, 200, 400]
    assert chat(server, model="late") == expected(base, late)
    assert [status("unload", ""), status("unload", "")] == [200, 404]


def test_requests_wait_for_a_place_which_a_client_that_leaves_gives_up(server: Server) -> None:
    first, second = (server.stream("completions", **ENDLESS) for _ in range(2))
    next(first), next(second)
    with ThreadPoolExecutor() as threads:
        third = threads.submit(chat, server)
        while not server.metric("num_requests_waiting"):
            assert not third.done()
        assert server.metric("num_requests_running") == 2
        assert 0 < server.metric("kv_cache_usage_perc") < 1
        del first
        assert third.result()


def test_after_sigterm_requests_go_on_until_the_timeout(server: Server) -> None:
    """It is the last test, since it ends the server."""
    endless = server.stream("completions", **ENDLESS)
    next(endless)
    server.process.send_signal(signal.SIGTERM)
    assert server.process.stdout and any(line.startswith("Stopping") for line in server.process.stdout)
    assert "after shutdown" in server.http.post("/v1/completions", json={"prompt": "a"}).json()["error"]["message"]
    written = server.metric("generation_tokens_total")
    # A server that had stopped work would close the connection before this ends.
    while server.metric("generation_tokens_total") < written + 2:
        pass
    assert list(endless)[-1]["choices"][0]["finish_reason"] == "abort"
    assert server.process.wait(60) == 0
