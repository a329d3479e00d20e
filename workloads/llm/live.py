"""Starts vLLM behind the gateway, and keeps its adapters as the gateway lists them, with no restart.

Usage: live.py MODEL [VLLM_FLAGS...]

Each replica of the gateway sends PUT /adapters once a second, and gets each adapter's state in return.
GET /ready is the pod's readiness probe.
"""

import argparse
import json
import os
import secrets
import signal
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import launch
from adapter_guard import TOKEN_VARIABLE
from keeper import Keeper, Server

# How long vLLM's start waits for the gateway's first list, whose adapters may need a higher rank than the default.
FIRST_LIST_SECONDS = 20
# With fewer, requests for two adapters would take turns.
LEAST_SLOTS = 2
NO_LORA = (
    "its server failed twice to start with LoRA, and runs without it. Its model may not support LoRA, or may leave no "
    "GPU memory for it. To try again, restart its Deployment"
)


class Handler(BaseHTTPRequestHandler):
    timeout = 10

    def __init__(self, keeper: Keeper, *arguments: Any) -> None:
        self.keeper = keeper
        super().__init__(*arguments)

    def do_GET(self) -> None:
        self.reply(200 if self.path == "/ready" and self.keeper.is_ready() else 503, {})

    def do_PUT(self) -> None:
        self.reply(200, self.keeper.want(json.loads(self.rfile.read(int(self.headers["Content-Length"])))))

    def reply(self, status: int, body: object) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_: Any) -> None:
        """Several requests a second would bury vLLM's own log."""


def read_flags(vllm_args: list[str]) -> argparse.Namespace:
    parser = launch.flag_parser(vllm_args)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--api-key", "--api_key", nargs="+", default=[os.environ.get("VLLM_API_KEY", "")])
    return parser.parse_known_args(vllm_args)[0]


def lora_flags(in_config: list[launch.Adapter], given: argparse.Namespace, least_rank: int) -> list[str]:
    """Leaves room for runs' adapters, which come later and may not decide how much GPU memory the model keeps."""
    # A rank-64 adapter of an 8B model is about this large.
    expected = [launch.Adapter(Path(), least_rank, 2**29)] * max(LEAST_SLOTS - len(in_config), 1)
    return [*launch.capacity_flags(in_config + expected, given), "--enable-lora", "--middleware=adapter_guard.Guard"]


def count_start(counter: Path) -> int:
    """Returns how many starts in a row have failed. The keeper removes the file once vLLM answers."""
    counter.parent.mkdir(parents=True, exist_ok=True)
    with counter.open("ab") as file:
        file.write(b".")
        return file.tell() - 1


def main(vllm_args: list[str]) -> int:
    given, scratch = read_flags(vllm_args), Path(os.environ["LAUNCHER_SCRATCH"])
    token, counter = secrets.token_hex(16), scratch / "failed-starts"
    keeper = Keeper(Server(given.port, given.api_key[0], token), given.model, scratch / "adapters")
    host, _, port = os.environ["LAUNCHER_ADDRESS"].rpartition(":")
    listener = ThreadingHTTPServer((host, int(port)), partial(Handler, keeper))
    threading.Thread(target=listener.serve_forever, daemon=True).start()

    keeper.has_list.wait(FIRST_LIST_SECONDS)
    in_config = keeper.adapters_of_config(given.max_lora_rank or launch.MAX_RANKS[-1])
    # LoRA is on only in case a run wants it, so it must not keep a model down. Every third try is without it.
    if count_start(counter) % 3 == 2 and not in_config:
        print(f"No adapter will be served: {NO_LORA}.", flush=True)
        flags, keeper.refusal = [], NO_LORA
    else:
        flags = lora_flags(in_config, given, int(os.environ["LAUNCHER_RANK"]))
        keeper.max_rank = read_flags([*vllm_args, *flags]).max_lora_rank
        paths = [os.environ.get("PYTHONPATH"), str(Path(__file__).parent)]
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        os.environ |= {TOKEN_VARIABLE: token, "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1"}
    threading.Thread(target=keeper.run, args=[counter.unlink], daemon=True).start()
    return launch.run_as_child(["vllm", "serve", *vllm_args, *flags])


if __name__ == "__main__":
    # A container's process 1 ignores signals that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    os._exit(main(sys.argv[1:]))
