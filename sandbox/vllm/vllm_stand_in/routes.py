"""What each path of the API does."""

import asyncio
import json
import os
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from functools import partial
from typing import TypeVar

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from vllm_stand_in import VLLM_VERSION
from vllm_stand_in.adapters import Adapter
from vllm_stand_in.engine import Engine
from vllm_stand_in.errors import Refusal, lacks
from vllm_stand_in.protocol import (
    AdapterRequest,
    ChatRequest,
    CompletionRequest,
    Request,
    StreamOptions,
    TokenizeRequest,
)
from vllm_stand_in.replies import Body, Reply, usage
from vllm_stand_in.sequence import Sequence

Parsed = TypeVar("Parsed", bound=BaseModel)
post = partial(Route, methods=["POST"])

LACKING_PATHS = (
    *("/v1/responses", "/v1/messages", "/v1/messages/count_tokens", "/v1/embeddings", "/detokenize"),
    *("/rerank", "/v1/rerank", "/v2/rerank", "/score", "/v1/score"),
)


async def read(http: HttpRequest, kind: type[Parsed]) -> Parsed:
    if http.headers.get("Content-Type", "").partition(";")[0] != "application/json":
        raise Refusal("Unsupported Media Type: Only 'application/json' is allowed", kind="Bad Request")
    return kind.model_validate_json(await http.body())


async def lacking(http: HttpRequest) -> Response:
    raise lacks(http.url.path)


class Routes:
    def __init__(self, engine: Engine) -> None:
        self.options = engine.options
        self.model = engine.model
        self.engine = engine
        self.adapters = engine.adapters

    def table(self) -> list[Route]:
        routes = [
            Route("/health", self.health),
            Route("/version", self.version),
            Route("/metrics", self.metrics),
            Route("/v1/models", self.models),
            post("/v1/chat/completions", self.chat),
            post("/v1/completions", self.complete),
            post("/invocations", self.invoke),
            post("/tokenize", self.tokenize),
            *(post(path, lacking) for path in LACKING_PATHS),
        ]
        if os.environ.get("VLLM_ALLOW_RUNTIME_LORA_UPDATING", "").strip().lower() in ("1", "true"):
            if (self.options.api_server_count or self.options.data_parallel_size) > 1:
                raise Refusal("VLLM_ALLOW_RUNTIME_LORA_UPDATING cannot be used with api_server_count > 1")
            routes.append(post("/v1/load_lora_adapter", self.load_adapter))
            routes.append(post("/v1/unload_lora_adapter", self.unload_adapter))
        return routes

    async def health(self, _: HttpRequest) -> Response:
        return Response(status_code=503 if self.engine.died.is_set() else 200)

    async def version(self, _: HttpRequest) -> Response:
        return JSONResponse({"version": f"{VLLM_VERSION}+stand.in"})

    async def metrics(self, _: HttpRequest) -> Response:
        text = generate_latest(self.engine.metrics.registry)
        return Response(text, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def models(self, _: HttpRequest) -> Response:
        names = self.options.served_model_name
        common = {"object": "model", "created": int(time.time()), "owned_by": "vllm"}
        base = {"root": self.options.model, "parent": None, "max_model_len": self.model.max_length}
        tuned = {"parent": names[0], "max_model_len": None}
        cards = [{"id": name, **common, **base} for name in names]
        for adapter in list(self.adapters.by_name.values()):
            cards.append({"id": adapter.name, **common, "root": adapter.path, **tuned})
        return JSONResponse({"object": "list", "data": cards})

    async def load_adapter(self, http: HttpRequest) -> Response:
        request = await read(http, AdapterRequest)
        if not self.options.enable_lora:
            raise Refusal("LoRA is not enabled. Use --enable-lora to enable LoRA.", 500)
        await self.engine.load_adapter(request.lora_name, request.lora_path, request.load_inplace)
        return Response(f"Success: LoRA adapter '{request.lora_name}' added successfully.")

    async def unload_adapter(self, http: HttpRequest) -> Response:
        request = await read(http, AdapterRequest)
        self.adapters.unload(request.lora_name)
        return Response(f"Success: LoRA adapter '{request.lora_name}' removed successfully.")

    async def invoke(self, http: HttpRequest) -> Response:
        """The route for Amazon SageMaker. The stand-in has it because vLLM answers it without the API key."""
        request = await read(http, Request)
        return await (self.chat if "messages" in (request.model_extra or {}) else self.complete)(http)

    async def tokenize(self, http: HttpRequest) -> Response:
        request = await read(http, TokenizeRequest)
        self.adapter_named(request.model)
        if request.prompt is None:
            raise lacks("/tokenize for messages")
        tokens = self.model.tokenizer.encode(request.prompt)
        return JSONResponse({"count": len(tokens), "max_model_len": self.model.max_length, "tokens": tokens})

    async def chat(self, http: HttpRequest) -> Response:
        request = await read(http, ChatRequest)
        if request.tools and not self.options.enable_auto_tool_choice:
            raise Refusal("tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set")
        if request.tools or request.logprobs:
            raise lacks("tools" if request.tools else "logprobs in a chat")
        defaults = self.options.default_chat_template_kwargs or {}
        thinks = (defaults | (request.chat_template_kwargs or {})).get("enable_thinking", True)
        parts_reasoning = thinks and self.options.reasoning_parser == "qwen3"
        return await self.answer(http, request, [request.prompt(self.model.tokenizer, defaults)], parts_reasoning)

    async def complete(self, http: HttpRequest) -> Response:
        request = await read(http, CompletionRequest)
        return await self.answer(http, request, request.prompts(self.model.tokenizer))

    def adapter_named(self, name: str | None) -> Adapter | None:
        if name and name not in self.adapters.by_name and name not in self.options.served_model_name:
            raise Refusal(f"The model `{name}` does not exist.", 404, "model")
        return self.adapters.by_name.get(name or "")

    async def answer(
        self, http: HttpRequest, request: Request, prompts: list[list[int]], parts_reasoning: bool = False
    ) -> Response:
        adapter, copies = self.adapter_named(request.model), request.n or 1
        self.engine.check_takes_requests()
        repeated = [prompt for prompt in prompts for _ in range(copies)]
        sequences = [Sequence(self.model, request, prompt, index) for index, prompt in enumerate(repeated)]
        model_name = adapter.name if adapter else self.options.served_model_name[0]
        reply = Reply(model_name, sequences, isinstance(request, ChatRequest), parts_reasoning)
        if request.stream:
            return StreamingResponse(self.events(request, adapter, reply), media_type="text/event-stream")

        async def generate() -> None:
            for sequence in sequences:
                async with aclosing(self.engine.generate(sequence, adapter)) as steps:
                    async for _ in steps:
                        pass

        # The body has been read, so the next message can only say that the client has left.
        generating, leaving = asyncio.create_task(generate()), asyncio.ensure_future(http.receive())
        await asyncio.wait([generating, leaving], return_when="FIRST_COMPLETED")
        leaving.cancel()
        if not generating.cancel():
            generating.result()
        return JSONResponse(reply.whole() | usage(sequences, copies))

    async def events(self, request: Request, adapter: Adapter | None, reply: Reply) -> AsyncIterator[str]:
        try:
            async with aclosing(self.chunks(request, adapter, reply)) as chunks:
                async for chunk in chunks:
                    yield f"data: {json.dumps(chunk, separators=(',', ':'))}\n\n"
        except Refusal as refusal:
            yield f"data: {json.dumps(refusal.body())}\n\n"
        yield "data: [DONE]\n\n"

    async def chunks(self, request: Request, adapter: Adapter | None, reply: Reply) -> AsyncGenerator[Body, None]:
        wanted = request.stream_options or StreamOptions()
        for sequence in reply.sequences:
            # The generator is closed as soon as the client disconnects, so that a waiting request can start.
            async with aclosing(self.engine.generate(sequence, adapter)) as steps:
                async for _ in steps:
                    running = usage([sequence]) if wanted.include_usage and wanted.continuous_usage_stats else {}
                    # Like vLLM, it sends nothing before the first token.
                    if reply.chat and len(sequence.tokens) <= 1:
                        yield reply.chunk(
                            reply.choice(sequence, "", "delta", role="assistant") | {"finish_reason": None}
                        )
                    yield reply.chunk(reply.choice(sequence, sequence.take_new_text(), "delta")) | running
        if wanted.include_usage:
            yield reply.chunk() | usage(reply.sequences, request.n or 1)
