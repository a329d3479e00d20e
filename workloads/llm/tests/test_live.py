"""The launcher that takes its adapters from the operator, in front of the stand-in for vLLM."""

import json
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import certifi
import httpx
import pytest

import launch
from stand_in import ENVIRONMENT, free_port, make_adapter
from tiny_model import make_tiny_model

STAND_IN = f'exec "{sys.executable}" -m vllm_stand_in "$@"'


class Cluster(SimpleHTTPRequestHandler):
    """Both an export pod and the API server, for which a token is its owner's name."""

    def do_GET(self):
        if self.path.startswith("/hangs"):
            self.server.ended.wait()
        elif self.server.errors:
            self.send_error(self.server.errors.pop())
        else:
            super().do_GET()

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["spec"]
        assert (review["audiences"], self.headers["Authorization"]) == (["launcher"], "Bearer own")
        self.send_response(201)
        self.end_headers()
        self.wfile.write(
            json.dumps({"status": {"authenticated": True, "user": {"username": review["token"]}}}).encode()
        )


@pytest.fixture
def cluster(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Cluster, directory=tmp_path)) as server, ExitStack() as stack:
        server.errors, server.ended, server.stack = [], threading.Event(), stack
        server.url, server.base = f"http://127.0.0.1:{server.server_port}", make_tiny_model(tmp_path / "base")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.ended.set()
        server.shutdown()


class Pod:
    def __init__(self, cluster, folder, vllm=STAND_IN):
        self.cluster, self.folder, self.port, self.launcher = cluster, folder, free_port(), f"127.0.0.1:{free_port()}"
        folder.mkdir()
        (folder / "vllm").write_text(f"#!/bin/sh\n{vllm}\n")
        (folder / "vllm").chmod(0o755)
        (folder / "token").write_text("own")
        shutil.copy(certifi.where(), folder / "ca.crt")

    def start(self):
        own = {"ADDRESS": self.launcher, "SCRATCH": self.folder, "RANK": 16, "ACCOUNT": self.folder}
        own |= {"AUDIENCE": "launcher", "OPERATOR": "operator", "REVIEW_URL": self.cluster.url}
        environment = ENVIRONMENT | {f"LAUNCHER_{name}": str(value) for name, value in own.items()}
        environment |= {"PATH": f"{self.folder}:{ENVIRONMENT['PATH']}", "VLLM_API_KEY": "key"}
        flags = ["--host=127.0.0.1", f"--port={self.port}", "--shutdown-timeout=60"]
        command = [sys.executable, launch.__file__, "{}", str(self.cluster.base), *flags]
        self.process = self.cluster.stack.enter_context(subprocess.Popen(command, env=environment))
        self.cluster.stack.callback(self.process.terminate)
        return self

    def put(self, adapters, token="operator"):
        return httpx.put(
            f"http://{self.launcher}/adapters", json=adapters, headers={"Authorization": f"Bearer {token}"}
        )

    def tell(self, adapters, until):
        for _ in range(1800):
            with suppress(httpx.TransportError):
                reply = self.put(adapters).json()
                if until({name: said["state"] for name, said in reply.items()}):
                    self.vllm_names = {name: said["name"] for name, said in reply.items()}
                    return reply
            time.sleep(0.1)
        raise AssertionError(reply)

    def is_ready(self):
        return httpx.get(f"http://{self.launcher}/ready").is_success

    def call(self, path, **body):
        url, headers = f"http://127.0.0.1:{self.port}{path}", {"Authorization": "Bearer key"}
        return httpx.request("POST" if body else "GET", url, json=body or None, headers=headers, timeout=60)

    def answer(self, model):
        body = {"model": model, "prompt": "Route this ticket. " * 9, "max_tokens": 1, "temperature": 0, "logprobs": 0}
        reply = self.call("/v1/completions", **body)
        if not reply.is_success:
            return reply.status_code
        assert reply.json()["model"] == model
        return round(reply.json()["choices"][0]["logprobs"]["token_logprobs"][0], 3)

    def copies(self):
        return sorted(folder.name for folder in self.folder.glob("adapters/*") if folder.suffix != ".partial")


def of_team(cluster, name, **more):
    return {"url": f"{cluster.url}/{name}", "namespace": "team"} | more


def test_adapters_come_and_go_while_vllm_runs(tmp_path, cluster):
    for seed, (name, rank) in enumerate({"wide": 32, "theirs": 4, "too-wide": 64}.items()):
        make_adapter(cluster.base, tmp_path / name, seed, r=rank)
    pod = Pod(cluster, tmp_path / "pod").start()

    # The config's adapters decide the highest rank, and a run's don't. No export that hangs delays the others.
    wanted = {"id-1": {"folder": str(tmp_path / "wide"), "names": ["wide"]}, "id-2": {"namespace": "team"}}
    wanted |= {name: of_team(cluster, name) for name in ("too-wide", "missing")}
    hanging = {f"hangs-{n}": of_team(cluster, "hangs", namespace="other") for n in range(9)}
    states = {"id-1": "loaded", "id-2": "needsFiles", "too-wide": "refused", "missing": "refused"}
    said = pod.tell(wanted | hanging, lambda now: now.items() >= states.items())
    assert "allows 1 to 32" in said["too-wide"]["message"]
    assert pod.copies() == ["id-1"]

    cluster.errors[:] = [500, 503]
    wanted = {"id-1": wanted["id-1"], "id-2": of_team(cluster, "theirs", names=["team"])}
    pod.tell(wanted | hanging, lambda now: now["id-2"] == "loaded")
    answers = [pod.answer(name) for name in (str(cluster.base), "wide", "team")]
    assert pod.answer(pod.vllm_names["id-2"]) == answers[2]
    assert pod.answer("id-2") == 404
    for page in ("/v1/models", "/metrics", "/metrics/"):
        assert pod.vllm_names["id-2"] not in pod.call(page).text
    assert [card["id"] for card in pod.call("/v1/models").json()["data"]] == [str(cluster.base), "wide", "team"]

    assert pod.put({}, token="a-run").status_code == 401
    for path in ("/v1/load_lora_adapter", "/v1/unload_lora_adapter", "/v1/%6Coad_lora_%61dapter"):
        assert pod.call(path, lora_name="id-2", lora_path=str(tmp_path / "wide"), load_inplace=True).status_code == 404
    assert pod.answer("team") == answers[2]

    # The same run with other files must not meet its old prompts in the cache.
    make_adapter(cluster.base, tmp_path / "theirs", 9)
    pod.tell({}, lambda _: pod.answer("team") == 404)
    again = {"id-2": wanted["id-2"], "fresh": of_team(cluster, "theirs")}
    pod.tell(again, lambda now: set(now.values()) == {"loaded"} and pod.copies() == ["fresh", "id-2+2"])
    assert pod.answer("team") == pod.answer(pod.vllm_names["fresh"]) not in answers
    assert len(set(answers)) == 3 and all(isinstance(answer, float) for answer in answers)


def test_a_new_replica_is_not_ready_without_what_the_old_one_serves(tmp_path, cluster):
    make_adapter(cluster.base, tmp_path / "theirs")
    old, new = (Pod(cluster, tmp_path / name).start() for name in ("old", "new"))
    new.tell({"id": of_team(cluster, "hangs", servedElsewhere=True, url="")}, bool)
    path = old.tell({"id": of_team(cluster, "theirs", names=["id"])}, {"id": "loaded"}.__eq__)["id"]["path"]
    shutil.rmtree(tmp_path / "theirs")
    lacking = {"id": {"namespace": "team", "servedElsewhere": True, "names": ["id"]}}
    new.tell(lacking, lambda _: new.call("/health").is_success)
    assert not new.is_ready()
    time.sleep(11)
    assert not new.is_ready()

    assert httpx.get(f"http://{old.launcher}/copies/guess/id/adapter_config.json").status_code == 503
    new.tell({"id": lacking["id"] | {"peer": f"http://{old.launcher}{path}"}}, lambda _: new.is_ready())
    assert new.answer("id") == old.answer("id") != 404

    # A restart of the container needs neither the operator nor the volume.
    old.process.terminate()
    assert old.process.wait(60) == 0
    old.start()
    for _ in range(1800):
        with suppress(httpx.TransportError):
            # A pod waits only so long for an adapter that no other replica is known to serve.
            if old.is_ready() and old.answer("id") != 503:
                break
        time.sleep(0.1)
    assert old.answer("id") == new.answer("id")


@pytest.mark.parametrize("kind", ["none", "in the config", "served elsewhere"])
def test_lora_that_nobody_needs_does_not_keep_a_model_down(tmp_path, cluster, kind):
    make_adapter(cluster.base, tmp_path / "own")
    pod = Pod(cluster, tmp_path / "pod", 'case "$*" in *--enable-lora*) exit 1 ;; esac')
    listing = {"in the config": {"folder": str(tmp_path / "own")}, "served elsewhere": {"servedElsewhere": True}}
    (pod.folder / "list.json").write_text(json.dumps({"own": listing.get(kind, {}) | owner_of(kind)}))
    assert [pod.start().process.wait(60) for _ in range(4)] == [1, 1, 0 if kind == "none" else 1, 1]


def owner_of(kind):
    return {} if kind == "in the config" else {"namespace": "team"}
