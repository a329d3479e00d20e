"""The launcher's own port.

PUT /adapters takes the operator's list, and gives each adapter's state. GET /ready is the pod's readiness probe.
GET /copies/KEY/ID/FILE hands a loaded adapter to another replica, which has the key from the operator.
"""

import json
import os
import secrets
import shutil
import ssl
import threading
import time
import urllib.request
from functools import partial
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from adapter_check import CONFIG, WEIGHTS
from adapter_loader import LOADED, AdapterLoader

# A new pod waits this long for any adapter, which spares callers of the Service llm a 503.
COURTESY_SECONDS = 10
# It waits far longer for its list, and for an adapter that another replica serves: a rollout stops that replica next.
LONGEST_WAIT_SECONDS = 900


def is_operator(token: str) -> bool:
    """Asks the API server whose token it is. The operator's has an audience of its own, so it is no use elsewhere."""
    account, audience = Path(os.environ["LAUNCHER_ACCOUNT"]), os.environ["LAUNCHER_AUDIENCE"]
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview"}
    body = json.dumps(review | {"spec": {"token": token, "audiences": [audience]}}).encode()
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {(account / 'token').read_text()}"}
    trust = ssl.create_default_context(cafile=account / "ca.crt")
    # Python 3.13 turns this on, and the certificate authorities of many clusters fail it.
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust))
    with opener.open(urllib.request.Request(os.environ["LAUNCHER_REVIEW_URL"], body, headers), timeout=5) as response:
        status = json.load(response)["status"]
    return bool(status.get("authenticated") and status["user"]["username"] == os.environ["LAUNCHER_OPERATOR"])


class Api:
    def __init__(self, loader: AdapterLoader) -> None:
        self.loader, self.key = loader, secrets.token_hex(16)
        self.healthy_since: float | None = None
        self.has_settled = False

    def listen(self, address: str) -> None:
        host, _, port = address.rpartition(":")
        listener = ThreadingHTTPServer((host, int(port)), partial(Handler, self))
        threading.Thread(target=listener.serve_forever, daemon=True).start()

    def is_ready(self) -> bool:
        if not self.loader.server.is_healthy() or not self.loader.works():
            return False
        self.healthy_since = self.healthy_since or time.monotonic()
        waited = time.monotonic() - self.healthy_since
        awaited = [
            adapter
            for adapter in self.loader.current().values()
            if adapter.state != LOADED and not adapter.is_unfit
            if adapter.listing.get("servedElsewhere") or waited < COURTESY_SECONDS
        ]
        self.has_settled |= (self.loader.has_list.is_set() and not awaited) or waited > LONGEST_WAIT_SECONDS
        return self.has_settled

    def states(self) -> dict[str, dict[str, str]]:
        return {
            key: {
                "state": adapter.state,
                "message": adapter.message,
                "path": f"/copies/{self.key}/{key}",
                "name": adapter.vllm_name,
            }
            for key, adapter in self.loader.current().items()
        }

    def file_at(self, path: str) -> Path | None:
        match path.split("/"):
            case ["", "copies", key, name, file] if secrets.compare_digest(key.encode(), self.key.encode()):
                adapter = self.loader.current().get(name)
                if adapter and adapter.state == LOADED and file in (CONFIG, WEIGHTS):
                    return adapter.folder / file
        return None


class Handler(BaseHTTPRequestHandler):
    timeout = 20

    def __init__(self, api: Api, *arguments: Any) -> None:
        self.api = api
        super().__init__(*arguments)

    def do_GET(self) -> None:
        if self.path == "/ready":
            self.reply(200 if self.api.is_ready() else 503, {})
        elif path := self.api.file_at(self.path):
            with path.open("rb") as file:
                self.begin(200, path.stat().st_size)
                shutil.copyfileobj(file, self.wfile)
        else:
            # Not 404, which would make the other launcher take the adapter for unfit.
            self.reply(503, "this replica does not have that file")

    def do_PUT(self) -> None:
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        try:
            if not token or not is_operator(token):
                return self.reply(401, "only the operator may list the adapters")
        except (OSError, HTTPException) as error:
            return self.reply(503, f"the API server did not review the token: {error}")
        self.api.loader.set_desired(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.reply(200, self.api.states())

    def begin(self, status: int, size: int) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(size))
        self.end_headers()

    def reply(self, status: int, body: object) -> None:
        text = json.dumps(body).encode()
        self.begin(status, len(text))
        self.wfile.write(text)

    def log_message(self, *_: Any) -> None:
        """A line for each probe would bury vLLM's own log, and a path may hold the key."""
