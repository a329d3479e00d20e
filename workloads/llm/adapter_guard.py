"""Keeps vLLM's routes for loading adapters to the launcher. vLLM runs this as ASGI middleware.

Those routes are on the port that teams call, so one team could otherwise replace another's adapter.
"""

import os
import secrets
from collections.abc import Awaitable, Callable
from typing import Any

TOKEN_VARIABLE, TOKEN_HEADER = "LAUNCHER_TOKEN", "x-launcher-token"

Message = dict[str, Any]
Send = Callable[[Message], Awaitable[None]]


class Guard:
    def __init__(self, app: Callable[[Message, Any, Send], Awaitable[None]]) -> None:
        self.app = app
        self.token = os.environ[TOKEN_VARIABLE].encode()

    async def __call__(self, scope: Message, receive: Any, send: Send) -> None:
        # This covers /v1/load_lora_adapter, /v1/unload_lora_adapter, /adapters and /adapters/NAME.
        if scope["type"] == "http" and "adapter" in scope["path"]:
            given = dict(scope["headers"]).get(TOKEN_HEADER.encode(), b"")
            if not secrets.compare_digest(given, self.token):
                await send({"type": "http.response.start", "status": 404, "headers": []})
                await send({"type": "http.response.body", "body": b'{"detail": "Not Found"}'})
                return
        await self.app(scope, receive, send)
