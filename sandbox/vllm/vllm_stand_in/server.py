"""The HTTP server around the routes: it checks the API key, formats errors, starts up and shuts down."""

import argparse
import asyncio
import logging
import os
import secrets
import signal
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from pydantic import ValidationError

from vllm_stand_in import VLLM_VERSION, asgi
from vllm_stand_in.engine import Engine
from vllm_stand_in.errors import Refusal
from vllm_stand_in.routes import Routes

log = logging.getLogger(__name__)

# vLLM asks for the API key only on paths that start with one of these.
GUARDED_PATHS = ("/v1", "/v2", "/inference", "/cohere")
MAX_BODY_BYTES = 64 * 2**20


async def authenticate(keys: list[str], request: web.Request, handler: Handler) -> web.StreamResponse:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    given = token.encode(errors="replace")
    known = scheme.lower() == "bearer" and any(secrets.compare_digest(given, key.encode()) for key in keys)
    if keys and not known and request.path.startswith(GUARDED_PATHS):
        return web.json_response({"error": "Unauthorized"}, status=401)
    return await handler(request)


@web.middleware
async def errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as error:
        refusal = error
    except ValidationError as error:
        problems = [(".".join(map(str, found["loc"])), found["msg"]) for found in error.errors()]
        message = "; ".join(f"{where or 'body'}: {what}" for where, what in problems)
        refusal = Refusal(message, param=problems[0][0] or None, kind="Bad Request")
    except web.HTTPException as error:
        # vLLM leaves an unknown path or method to FastAPI, whose errors have this different format.
        return web.json_response({"detail": error.reason}, status=error.status)
    except Exception as error:
        log.exception("%s failed", request.path)
        refusal = Refusal(str(error), 500)
    body = {"message": str(refusal), "type": refusal.kind, "param": refusal.param, "code": refusal.status}
    return web.json_response({"error": body}, status=refusal.status)


async def add_stand_in_header(_: web.Request, response: web.StreamResponse) -> None:
    response.headers["X-Stand-In"] = f"vLLM {VLLM_VERSION}"


async def serve(options: argparse.Namespace) -> None:
    engine = Engine(options)
    keys = [key for key in options.api_key or [os.environ.get("VLLM_API_KEY")] if key]
    middlewares: list[Middleware] = [web.middleware(partial(authenticate, keys)), errors_as_json]
    if options.middleware:
        middlewares.insert(0, asgi.middleware(options.middleware))
    app = web.Application(middlewares=middlewares, client_max_size=MAX_BODY_BYTES)
    app.add_routes(Routes(engine).table())
    app.on_response_prepare.append(add_stand_in_header)
    # The engine aborts every answer before this cleanup runs, so the timeout only covers the token being computed.
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=5)
    await runner.setup()

    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await web.TCPSite(runner, options.host or "0.0.0.0", options.port).start()
    log.info("Serving on port %d", runner.addresses[0][1])
    await stop.wait()
    log.info("Stopping; requests under way have %d s to finish", options.shutdown_timeout)
    await engine.shut_down()
    await runner.cleanup()
