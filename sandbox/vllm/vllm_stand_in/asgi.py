"""Runs the ASGI class that --middleware names. It can refuse a request here, but not change one."""

import pkgutil
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware


def middleware(import_path: str) -> Middleware:
    async def let_through(scope: dict[str, Any], *_: object) -> None:
        scope["passed"] = True

    application = pkgutil.resolve_name(import_path)(let_through)

    @web.middleware
    async def run(request: web.Request, handler: Handler) -> web.StreamResponse:
        headers = [(name.lower(), value) for name, value in request.raw_headers]
        scope: dict[str, Any] = {"type": "http", "method": request.method, "path": request.path, "headers": headers}
        sent: dict[str, Any] = {}

        async def send(message: dict[str, Any]) -> None:
            sent.update(message)

        await application(scope, None, send)
        return await handler(request) if "passed" in scope else web.Response(status=sent["status"], body=sent["body"])

    return run
