"""The agent's HTTP interface. It needs no library, so that /healthz answers while those are installed and loaded."""

import json
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from replica import Replica

MAX_BODY_BYTES = 2**20
USAGE_HINT = 'send {"observation": ...}'
NOT_READY = "the policy is still loading; try again in a few seconds"


def parse_observation(body: bytes) -> Any:
    try:
        request = json.loads(body, parse_int=float)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the body is not JSON ({error})") from None
    return request.get("observation") if isinstance(request, dict) else None


def metrics(replica: "Replica | None") -> str:
    steps, episodes = replica.progress if replica else (0, 0)
    mean = replica.best.mean_return if replica and replica.best else 0.0
    rows = [
        ("rl_mean_return", "gauge", "Mean return of the served policy, when it was evaluated.", mean),
        ("rl_solved", "gauge", "1 once learning has stopped.", int(bool(replica and replica.done))),
        ("rl_episodes_total", "counter", "Episodes played.", episodes),
        ("rl_steps_total", "counter", "Environment steps learnt from.", steps),
    ]
    return "".join(f"# HELP {name} {text}\n# TYPE {name} {kind}\n{name} {value}\n" for name, kind, text, value in rows)


class Server(ThreadingHTTPServer):
    request_queue_size = 128
    replica: "Replica | None" = None


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/ready" | "/example" if not (self.server.replica and self.server.replica.policy):
                self.refuse(HTTPStatus.SERVICE_UNAVAILABLE, NOT_READY)
            case "/healthz" | "/ready":
                self.reply(HTTPStatus.OK, "ok\n", "text/plain")
            case "/example" if replica := self.server.replica:
                self.reply(HTTPStatus.OK, json.dumps({"observation": replica.task.example_observation()}) + "\n")
            case "/metrics":
                self.reply(HTTPStatus.OK, metrics(self.server.replica), "text/plain; version=0.0.4")
            case _:
                self.refuse(HTTPStatus.NOT_FOUND, "this agent has GET /healthz, /ready, /metrics, /example; POST /act")

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if self.path.partition("?")[0] != "/act":
            self.refuse(HTTPStatus.NOT_FOUND, "only /act takes a POST")
        elif not length.isdecimal():
            self.refuse(HTTPStatus.LENGTH_REQUIRED, f"the request needs a Content-Length; {USAGE_HINT}")
        elif float(length) > MAX_BODY_BYTES:
            self.refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"the body is over {MAX_BODY_BYTES} bytes; {USAGE_HINT}")
        else:
            self.act(self.rfile.read(int(float(length))))

    def act(self, body: bytes) -> None:
        replica = self.server.replica
        try:
            observation = parse_observation(body)
            if replica and replica.policy:
                self.reply(HTTPStatus.OK, json.dumps({"action": replica.act(observation)}) + "\n")
            else:
                self.refuse(HTTPStatus.SERVICE_UNAVAILABLE, NOT_READY)
        except ValueError as error:
            self.refuse(HTTPStatus.BAD_REQUEST, f"{error}; {USAGE_HINT}")

    def refuse(self, status: HTTPStatus, message: str) -> None:
        self.reply(status, json.dumps({"error": message}) + "\n")

    def reply(self, status: HTTPStatus, text: str, content_type: str = "application/json") -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Logs nothing, because health probes and metric scrapes would bury the lines about learning."""
