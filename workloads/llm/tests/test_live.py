"""The launcher that takes its adapters from the gateway, in front of the stand-in for vLLM."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

import live
from stand_in import ENVIRONMENT, make_adapter
from tiny_model import make_tiny_model


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Pod:
    def __init__(self, folder, vllm):
        self.folder, self.port, self.launcher = folder, free_port(), f"127.0.0.1:{free_port()}"
        (folder / "vllm").write_text(f"#!/bin/sh\n{vllm}\n")
        (folder / "vllm").chmod(0o755)

    def start(self, model):
        own = {"LAUNCHER_ADDRESS": self.launcher, "LAUNCHER_SCRATCH": str(self.folder), "LAUNCHER_RANK": "16"}
        environment = ENVIRONMENT | own | {"PATH": f"{self.folder}:{ENVIRONMENT['PATH']}", "VLLM_API_KEY": "key"}
        command = [sys.executable, live.__file__, str(model), "--host=127.0.0.1", f"--port={self.port}"]
        return subprocess.Popen(command, env=environment)

    def tell(self, adapters, until):
        for _ in range(1200):
            with suppress(httpx.TransportError):
                reply = httpx.put(f"http://{self.launcher}/adapters", json=adapters).json()
                if until({name: said["state"] for name, said in reply.items()}):
                    return reply
            time.sleep(0.1)
        raise AssertionError(reply)

    def call(self, path, **body):
        url, headers = f"http://127.0.0.1:{self.port}{path}", {"Authorization": "Bearer key"}
        return httpx.request("POST" if body else "GET", url, json=body or None, headers=headers, timeout=60)

    def answer(self, model):
        reply = self.call("/v1/completions", model=model, prompt="Hello", max_tokens=12, temperature=0)
        return reply.json()["choices"][0]["text"] if reply.is_success else reply.status_code


def on_volume(folder):
    return {"id": str(folder), "folder": str(folder)}


def test_adapters_come_and_go_while_vllm_runs(tmp_path):
    base = make_tiny_model(tmp_path / "base")
    for seed, (name, rank) in enumerate({"wide": 32, "theirs": 4, "newer": 4, "too-wide": 64}.items()):
        make_adapter(base, tmp_path / name, seed, r=rank)
    pod = Pod(tmp_path, f'exec "{sys.executable}" -m vllm_stand_in "$@"')
    with ExitStack() as stack:
        files = partial(SimpleHTTPRequestHandler, directory=tmp_path)
        export = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), files))
        threading.Thread(target=export.serve_forever, daemon=True).start()
        stack.callback(export.shutdown)
        process = stack.enter_context(pod.start(base))
        stack.callback(process.terminate)

        def exported(name):
            return {"id": name, "url": f"http://127.0.0.1:{export.server_port}/{name}"}

        # The config's adapters decide the highest rank, and a run's don't.
        wanted = {"wide": on_volume(tmp_path / "wide"), "team": {"id": "theirs"}}
        wanted |= {"too-wide": exported("too-wide"), "missing": exported("missing")}
        states = {"wide": "loaded", "team": "needsFiles", "too-wide": "refused", "missing": "refused"}
        assert "allows 1 to 32" in pod.tell(wanted, states.__eq__)["too-wide"]["message"]
        assert httpx.get(f"http://{pod.launcher}/ready").status_code == 503

        pod.tell(wanted | {"team": exported("theirs")}, lambda states: states["team"] == "loaded")
        assert httpx.get(f"http://{pod.launcher}/ready").status_code == 200
        answers = [pod.answer(name) for name in (str(base), "wide", "team")]

        for path in ("/v1/load_lora_adapter", "/v1/unload_lora_adapter", "/v1/%6Coad_lora_%61dapter"):
            taken = pod.call(path, lora_name="team", lora_path=str(tmp_path / "newer"), load_inplace=True)
            assert taken.status_code == 404
        assert pod.answer("team") == answers[2]

        pod.tell({"team": exported("newer")}, lambda states: states == {"team": "loaded"} and pod.answer("wide") == 404)
        answers.append(pod.answer("team"))
        assert len(set(answers)) == 4 and all(isinstance(answer, str) for answer in answers)
        assert process.poll() is None


@pytest.mark.parametrize("in_config", [False, True])
def test_lora_that_nobody_configured_does_not_keep_a_model_down(tmp_path, in_config):
    base = make_tiny_model(tmp_path / "base")
    make_adapter(base, tmp_path / "own")
    pod = Pod(tmp_path, 'case "$*" in *--enable-lora*) exit 1 ;; esac')
    codes = []
    for _ in range(4):
        with pod.start(base) as process:
            with suppress(httpx.TransportError):
                while process.poll() is None:
                    with suppress(httpx.ConnectError):
                        adapters = {"own": on_volume(tmp_path / "own")} if in_config else {}
                        httpx.put(f"http://{pod.launcher}/adapters", json=adapters)
            codes.append(process.wait(60))
    assert codes == [1, 1, 1 if in_config else 0, 1]
