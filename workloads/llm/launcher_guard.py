"""ASGI middleware that runs inside vLLM, and does there what the launcher can't do from outside.

It keeps the routes that load adapters to the launcher, since they are on the port that teams call. It knows the
adapters' public names, for callers of the Service llm. It keeps vLLM's own names for adapters out of the list of
models and the metrics, since whoever has such a name can call a team's adapter. And it tells the launcher when a
request can't need a file.
"""

import asyncio
import json
import os
import re
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

SCRATCH_VARIABLE, TOKEN_VARIABLE, FORCED_TOOLS_VARIABLE = "LAUNCHER_SCRATCH", "LAUNCHER_TOKEN", "LAUNCHER_FORCED_TOOLS"
TOKEN_HEADER = "x-launcher-token"
# The launcher's files in its scratch folder. NAMES_FILE maps a name to vLLM's own, or to "" while the adapter loads.
STOPPING_FILE, NAMES_FILE = "stopping", "names.json"
# This route answers once every request that began before it has ended.
EARLIER_REQUESTS_PATH = "/adapters-await-earlier-requests"
# The one metric of vLLM's that names adapters.
ADAPTERS_METRIC = re.compile(rb"^.*lora_requests_info.*\n", re.MULTILINE)
CHAT_PATHS = ("/v1/chat/completions", "/v1/messages", "/v1/responses")
# The gateway knows the words "after shutdown", which vLLM uses too, and holds the request.
STOPPING = "This replica takes no request after shutdown has begun."
NO_TOOL_PARSER = (
    "This model has no known format for tool calls, so it can't decide by itself to call one. Set tool_choice to "
    "force a call, or have --tool-call-parser added to the model's args."
)

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class Guard:
    def __init__(self, app: Callable[[Message, Receive, Send], Awaitable[None]]) -> None:
        self.app = app
        self.scratch = Path(os.environ[SCRATCH_VARIABLE])
        # There is no token where adapters are fixed. The routes are then off, or the user's own.
        self.token = os.environ.get(TOKEN_VARIABLE, "").encode()
        self.forced_tools_only = FORCED_TOOLS_VARIABLE in os.environ
        self.under_way: set[asyncio.Event] = set()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
        # This covers /v1/load_lora_adapter, /v1/unload_lora_adapter, /adapters and /adapters/NAME.
        elif self.token and "adapter" in scope["path"]:
            await self.serve_launcher(scope, receive, send)
        # vLLM gives its metrics at every path that begins so, and with --root-path also after that.
        elif "/metrics" in scope["path"]:
            plain = scope | {"headers": without(scope["headers"], b"accept-encoding")}
            await self.app(plain, receive, rewriting(send, self.without_adapters))
        elif (self.scratch / STOPPING_FILE).exists():
            await refuse(send, 503, STOPPING)
        else:
            ended = asyncio.Event()
            self.under_way.add(ended)
            try:
                await self.serve_caller(scope, receive, send)
            finally:
                self.under_way.remove(ended)
                ended.set()

    async def serve_launcher(self, scope: Message, receive: Receive, send: Send) -> None:
        if not secrets.compare_digest(dict(scope["headers"]).get(TOKEN_HEADER.encode(), b""), self.token):
            await reply(send, 404, {"detail": "Not Found"})
        elif scope["path"] == EARLIER_REQUESTS_PATH:
            for ended in list(self.under_way):
                await ended.wait()
            await reply(send, 200, {})
        else:
            await self.app(scope, receive, send)

    def names(self) -> dict[str, str]:
        return dict(json.loads((self.scratch / NAMES_FILE).read_bytes())) if self.token else {}

    async def serve_caller(self, scope: Message, receive: Receive, send: Send) -> None:
        if "/v1/models" in scope["path"] and self.token:
            return await self.app(scope, receive, rewriting(send, self.with_public_names))
        if scope["method"] != "POST" or b"json" not in dict(scope["headers"]).get(b"content-type", b"").lower():
            return await self.app(scope, receive, send)
        body = await read_body(receive)
        request = as_object(body)
        if self.forced_tools_only and scope["path"] in CHAT_PATHS and leaves_tools_to_the_model(request):
            return await refuse(send, 400, NO_TOOL_PARSER)
        name = request.get("model")
        own_name = self.names().get(name, name) if isinstance(name, str) and name else name
        if own_name != name:
            if not own_name:
                return await refuse(send, 503, "The adapter is being loaded.")
            body = json.dumps(request | {"model": own_name}).encode()
            scope = scope | {"headers": without(scope["headers"], b"content-length")}
            send = rewriting(send, lambda text: text.replace(str(own_name).encode(), json.dumps(name)[1:-1].encode()))
        await self.app(scope, replaying(body, receive), send)

    def without_adapters(self, metrics: bytes) -> bytes:
        return ADAPTERS_METRIC.sub(b"", metrics) if self.token else metrics

    def with_public_names(self, text: bytes) -> bytes:
        listing = as_object(text)
        if "data" not in listing:
            return text
        names, cards = self.names(), {card["id"]: card for card in listing["data"]}
        public = {name: own for name, own in names.items() if own in cards}
        kept = [card for card in listing["data"] if not str(card.get("root")).startswith(f"{self.scratch}/")]
        adapters = [cards[own] | {"id": name, "root": name} for name, own in public.items()]
        return json.dumps(listing | {"data": kept + adapters}).encode()


def leaves_tools_to_the_model(request: Message) -> bool:
    choice = request.get("tool_choice")
    return bool(request.get("tools")) and (choice.get("type") if isinstance(choice, dict) else choice) in (None, "auto")


def as_object(text: bytes) -> Message:
    """What is not a JSON object is left for vLLM to refuse."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


async def read_body(receive: Receive) -> bytes:
    parts = [await receive()]
    while parts[-1].get("more_body"):
        parts.append(await receive())
    return b"".join(part.get("body", b"") for part in parts)


def replaying(body: bytes, receive: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again


def without(headers: list[tuple[bytes, bytes]], name: bytes) -> list[tuple[bytes, bytes]]:
    return [header for header in headers if header[0].lower() != name]


def rewriting(send: Send, change: Callable[[bytes], bytes]) -> Send:
    """vLLM sends a whole answer, or a whole event of a stream, as one message."""

    async def send_changed(message: Message) -> None:
        if message["type"] == "http.response.start":
            await send(message | {"headers": without(message["headers"], b"content-length")})
        else:
            await send(message | {"body": change(message.get("body", b""))})

    return send_changed


async def refuse(send: Send, status: int, message: str) -> None:
    """The error has the shape that both OpenAI's and Anthropic's clients read."""
    kind = "invalid_request_error" if status == 400 else "server_error"
    await reply(send, status, {"type": "error", "error": {"message": message, "type": kind, "code": status}})


async def reply(send: Send, status: int, body: Message) -> None:
    # A Service keeps a connection on one pod. Closing it lets the caller's next try reach another replica.
    headers = [(b"content-type", b"application/json")] + [(b"connection", b"close")] * (status == 503)
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": json.dumps(body).encode()})
