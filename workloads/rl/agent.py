"""The built-in RL agent: learns CartPole, and serves /healthz, /metrics and POST /act meanwhile."""

import json
import os
import signal
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ppo import Learner

SOLVED_RETURN = 475
MAX_BODY_BYTES = 4096
USAGE_HINT = 'send {"observation": [position, speed, angle, angular speed]}'


def parse_observation(body: bytes) -> list[float]:
    try:
        request = json.loads(body, parse_int=float)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the body is not JSON ({error})") from None
    observation = request.get("observation") if isinstance(request, dict) else None
    if not isinstance(observation, list) or len(observation) != 4:
        raise ValueError("observation must be a list of 4 numbers")
    for value in observation:
        if not isinstance(value, float) or not abs(value) <= 1e6:
            raise ValueError(f"observation holds {json.dumps(value)}, which is not a number from -1e6 to 1e6")
    return observation


def metrics(learner: "Learner | None") -> str:
    mean, episodes, steps = (learner.mean_return, learner.episodes, learner.steps) if learner else (0.0, 0, 0)
    rows = [
        ("rl_mean_return", "gauge", "Mean return of the last 100 episodes, at most 500.", mean),
        ("rl_solved", "gauge", "1 once learning has stopped.", int(mean >= SOLVED_RETURN)),
        ("rl_episodes_total", "counter", "Episodes played.", episodes),
        ("rl_steps_total", "counter", "Environment steps learnt from.", steps),
    ]
    return "".join(f"# HELP {name} {text}\n# TYPE {name} {kind}\n{name} {value}\n" for name, kind, text, value in rows)


class Server(ThreadingHTTPServer):
    request_queue_size = 128
    learner: "Learner | None" = None


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/healthz":
                self.reply(HTTPStatus.OK, "ok\n", "text/plain")
            case "/metrics":
                self.reply(HTTPStatus.OK, metrics(self.server.learner), "text/plain; version=0.0.4")
            case _:
                self.refuse(HTTPStatus.NOT_FOUND, "this agent serves GET /healthz, GET /metrics and POST /act")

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
        try:
            observation = parse_observation(body)
        except ValueError as error:
            self.refuse(HTTPStatus.BAD_REQUEST, f"{error}; {USAGE_HINT}")
            return
        if learner := self.server.learner:
            self.reply(HTTPStatus.OK, json.dumps({"action": learner.act(observation)}) + "\n")
        else:
            self.refuse(HTTPStatus.SERVICE_UNAVAILABLE, "PyTorch is still loading; try again in a few seconds")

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


def main() -> None:
    # A container's process 1 ignores signals that it has no handler for. The agent has nothing to save, so it exits.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    server = Server((os.environ.get("HOST", "0.0.0.0"), int(os.environ.get("PORT", "8080"))), Handler)
    serving = threading.Thread(target=server.serve_forever, daemon=True)
    serving.start()
    print(f"listening on port {server.server_port}", flush=True)

    # PyTorch's optimizers need a cache folder to exist, although nothing is compiled. The default one can't be
    # created in the pod, whose root file system is read-only and whose user has no name.
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", sys.path[0])
    # Imported late, so that /healthz answers while PyTorch loads.
    from ppo import Learner

    server.learner = learner = Learner(int(os.environ.get("SEED", "0")))
    while learner.mean_return < SOLVED_RETURN:
        learner.improve()
        print(f"step {learner.steps} on {learner.device}: mean return {learner.mean_return:.0f}", flush=True)
    print("solved; serving the policy", flush=True)
    serving.join()


if __name__ == "__main__":
    main()
