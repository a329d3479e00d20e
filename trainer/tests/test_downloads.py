"""A model from a Hub that is having a bad day: only what is certainly missing ends the run for good."""

import hashlib
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from runs import Run

BREAKS_OFF = 0


class Hub(ThreadingHTTPServer):
    """Serves a folder as owner/model. A fault is a file's status, or BREAKS_OFF."""

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = {f"/owner/model/resolve/main/{file.name}": file.read_bytes() for file in folder.iterdir()}
        self.faults: dict[str, int] = {}


class Handler(BaseHTTPRequestHandler):
    server: Hub

    def do_GET(self) -> None:
        body, fault = self.server.files.get(self.path, b""), self.server.faults.get(Path(self.path).name)
        status = fault or (200 if body else 404)
        self.send_response(status)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        if status == 404:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("Content-Length", str(len(body) if status == 200 else 0))
        self.end_headers()
        if self.command == "GET" and status == 200:
            self.wfile.write(body[:10] if fault == BREAKS_OFF else body)

    do_HEAD = do_GET


@pytest.fixture
def hub(tmp_path: Path, tiny: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Hub]:
    with Hub(tiny) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", url)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)
        monkeypatch.setattr("time.sleep", lambda _: None)
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("file", "fault"),
    [
        ("model.safetensors", 429),
        ("model.safetensors", 503),
        ("model.safetensors", BREAKS_OFF),
        ("tokenizer.json", 503),
        ("chat_template.jinja", 429),
    ],
)
def test_a_download_that_fails_is_worth_a_retry(tmp_path: Path, hub: Hub, file: str, fault: int) -> None:
    run = Run(tmp_path, None, baseModel="owner/model", parameters={"maxSteps": 1, "maxRows": 4})
    hub.faults = {file: fault}
    run.failure("Error")
    hub.faults = {}
    assert run.attempt() == 0, run.outcome()
    assert run.read("settings.json")["used"]["chatTemplate"]


def test_weights_that_the_hub_does_not_have_end_the_run(tmp_path: Path, hub: Hub) -> None:
    hub.faults = {"model.safetensors": 404}
    assert "has no weights" in Run(tmp_path, None, baseModel="owner/model").failure("ModelNotFound")
