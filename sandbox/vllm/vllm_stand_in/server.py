"""The HTTP server around the routes: it checks the API key, formats errors, starts up and shuts down."""

import argparse
import asyncio
import contextlib
import logging
import os
import pkgutil
import secrets
import signal
import socket
from collections.abc import Iterator

import uvicorn
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from vllm_stand_in import VLLM_VERSION
from vllm_stand_in.engine import Engine
from vllm_stand_in.errors import Refusal
from vllm_stand_in.routes import Routes

log = logging.getLogger(__name__)

# vLLM asks for the API key only on paths that start with one of these.
GUARDED_PATHS = ("/v1", "/v2", "/inference", "/cohere")
# vLLM's server looks this often whether its engine has died, and fails every request meanwhile.
WATCHDOG_SECONDS = 5


def asking_for_a_key(app: ASGIApp, keys: list[str]) -> ASGIApp:
    async def authenticate(scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, token = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        known = scheme.lower() == b"bearer" and any(secrets.compare_digest(token, key.encode()) for key in keys)
        is_refused = keys and not known and scope["path"].startswith(GUARDED_PATHS)
        await (JSONResponse({"error": "Unauthorized"}, 401) if is_refused else app)(scope, receive, send)

    return authenticate


def error_as_json(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        # vLLM leaves an unknown path or method to FastAPI, whose errors have this different format.
        return JSONResponse({"detail": error.detail}, error.status_code)
    if isinstance(error, ValidationError):
        problems = [(".".join(map(str, found["loc"])), found["msg"]) for found in error.errors()]
        message = "; ".join(f"{where or 'body'}: {what}" for where, what in problems)
        error = Refusal(message, param=problems[0][0] or None, kind="Bad Request")
    refusal = error if isinstance(error, Refusal) else Refusal(str(error), 500)
    return JSONResponse(refusal.body(), refusal.status)


class Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """As in vLLM, the port stays open after a signal, until the engine has finished its requests."""
        yield


async def serve(options: argparse.Namespace) -> None:
    engine = Engine(options)
    handlers = dict.fromkeys((Refusal, ValidationError, HTTPException, Exception), error_as_json)
    app: ASGIApp = Starlette(routes=Routes(engine).table(), exception_handlers=handlers)
    app = asking_for_a_key(app, [key for key in options.api_key or [os.environ.get("VLLM_API_KEY")] if key])
    if options.middleware:
        app = pkgutil.resolve_name(options.middleware)(app)
    header = ("X-Stand-In", f"vLLM {VLLM_VERSION}")
    # The engine aborts every answer before the server stops, so the timeout only covers the token being computed.
    server = Server(
        uvicorn.Config(app, lifespan="off", log_level="warning", headers=[header], timeout_graceful_shutdown=5)
    )
    listener = socket.create_server((options.host or "0.0.0.0", options.port))
    serving = asyncio.create_task(server.serve([listener]))

    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    log.info("Serving on port %d", listener.getsockname()[1])
    await asyncio.wait([asyncio.create_task(end.wait()) for end in (stop, engine.died)], return_when="FIRST_COMPLETED")
    if engine.died.is_set():
        await asyncio.sleep(WATCHDOG_SECONDS)
    else:
        log.info("Stopping; requests under way have %d s to finish", options.shutdown_timeout)
        await engine.shut_down()
    server.should_exit = True
    await serving
