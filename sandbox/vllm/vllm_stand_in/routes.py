"""What each path of the API does."""

import json
import os
import time
from contextlib import aclosing
from typing import TypeVar

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from vllm_stand_in import VLLM_VERSION
from vllm_stand_in.adapters import Adapter
from vllm_stand_in.engine import Engine
from vllm_stand_in.errors import Refusal
from vllm_stand_in.protocol import AdapterRequest, ChatRequest, CompletionRequest, Request, StreamOptions
from vllm_stand_in.replies import Body, Reply, usage
from vllm_stand_in.sequence import Sequence

Parsed = TypeVar("Parsed", bound=BaseModel)


async def read(http: web.Request, kind: type[Parsed]) -> Parsed:
    if http.content_type != "application/json":
        raise Refusal("Unsupported Media Type: Only 'application/json' is allowed", kind="Bad Request")
    return kind.model_validate_json(await http.read())


class Routes:
    def __init__(self, engine: Engine) -> None:
        self.options = engine.options
        self.model = engine.model
        self.engine = engine
        self.adapters = engine.adapters

    def table(self) -> list[web.RouteDef]:
        routes = [
            web.get("/health", self.health),
            web.get("/version", self.version),
            web.get("/metrics", self.metrics),
            web.get("/v1/models", self.models),
            web.post("/v1/chat/completions", self.chat),
            web.post("/v1/completions", self.complete),
            web.post("/invocations", self.invoke),
        ]
        if os.environ.get("VLLM_ALLOW_RUNTIME_LORA_UPDATING", "").strip().lower() in ("1", "true"):
            if (self.options.api_server_count or self.options.data_parallel_size) > 1:
                raise Refusal("VLLM_ALLOW_RUNTIME_LORA_UPDATING cannot be used with api_server_count > 1")
            routes.append(web.post("/v1/load_lora_adapter", self.load_adapter))
            routes.append(web.post("/v1/unload_lora_adapter", self.unload_adapter))
        return routes

    async def health(self, _: web.Request) -> web.Response:
        return web.Response()

    async def version(self, _: web.Request) -> web.Response:
        return web.json_response({"version": f"{VLLM_VERSION}+stand.in"})

    async def metrics(self, _: web.Request) -> web.Response:
        text = generate_latest(self.engine.metrics.registry)
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def models(self, _: web.Request) -> web.Response:
        names = self.options.served_model_name
        common = {"object": "model", "created": int(time.time()), "owned_by": "vllm"}
        base = {"root": self.options.model, "parent": None, "max_model_len": self.model.max_length}
        tuned = {"parent": names[0], "max_model_len": None}
        cards = [{"id": name, **common, **base} for name in names]
        for adapter in list(self.adapters.by_name.values()):
            cards.append({"id": adapter.name, **common, "root": adapter.path, **tuned})
        return web.json_response({"object": "list", "data": cards})

    async def load_adapter(self, http: web.Request) -> web.Response:
        request = await read(http, AdapterRequest)
        if not self.options.enable_lora:
            raise Refusal("LoRA is not enabled. Use --enable-lora to enable LoRA.", 500)
        await self.engine.on_thread(self.adapters.load, request.lora_name, request.lora_path, request.load_inplace)
        return web.Response(text=f"Success: LoRA adapter '{request.lora_name}' added successfully.")

    async def unload_adapter(self, http: web.Request) -> web.Response:
        request = await read(http, AdapterRequest)
        self.adapters.unload(request.lora_name)
        return web.Response(text=f"Success: LoRA adapter '{request.lora_name}' removed successfully.")

    async def invoke(self, http: web.Request) -> web.StreamResponse:
        """The route for Amazon SageMaker. The stand-in has it because vLLM answers it without the API key."""
        request = await read(http, Request)
        return await (self.chat if "messages" in (request.model_extra or {}) else self.complete)(http)

    async def chat(self, http: web.Request) -> web.StreamResponse:
        request = await read(http, ChatRequest)
        prompt = request.prompt(self.model.tokenizer, self.options.default_chat_template_kwargs or {})
        return await self.answer(http, request, [prompt])

    async def complete(self, http: web.Request) -> web.StreamResponse:
        request = await read(http, CompletionRequest)
        return await self.answer(http, request, request.prompts(self.model.tokenizer))

    def adapter_named(self, name: str | None) -> Adapter | None:
        if name and name not in self.adapters.by_name and name not in self.options.served_model_name:
            raise Refusal(f"The model `{name}` does not exist.", 404, "model")
        return self.adapters.by_name.get(name or "")

    async def answer(self, http: web.Request, request: Request, prompts: list[list[int]]) -> web.StreamResponse:
        adapter, copies = self.adapter_named(request.model), request.n or 1
        repeated = [prompt for prompt in prompts for _ in range(copies)]
        sequences = [Sequence(self.model, request, prompt, index) for index, prompt in enumerate(repeated)]
        model_name = adapter.name if adapter else self.options.served_model_name[0]
        reply = Reply(model_name, sequences, chat=isinstance(request, ChatRequest))
        if request.stream:
            return await self.stream(http, request, adapter, reply)
        for sequence in sequences:
            async for _ in self.engine.generate(sequence, adapter):
                pass
        return web.json_response(reply.whole() | usage(sequences, copies))

    async def stream(
        self, http: web.Request, request: Request, adapter: Adapter | None, reply: Reply
    ) -> web.StreamResponse:
        wanted = request.stream_options or StreamOptions()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream; charset=utf-8"})
        await response.prepare(http)

        async def send(chunk: Body) -> None:
            await response.write(f"data: {json.dumps(chunk)}\n\n".encode())

        for sequence in reply.sequences:
            if reply.chat:
                await send(reply.chunk(reply.choice(sequence, "", "delta", role="assistant")))
            # The generator is closed as soon as the client disconnects, so that a waiting request can start.
            async with aclosing(self.engine.generate(sequence, adapter)) as steps:
                async for _ in steps:
                    chunk = reply.chunk(reply.choice(sequence, sequence.take_new_text(), "delta"))
                    running_total = wanted.include_usage and wanted.continuous_usage_stats
                    await send(chunk | (usage([sequence]) if running_total else {}))
        if wanted.include_usage:
            await send(reply.chunk() | usage(reply.sequences, request.n or 1))
        await response.write_eof(b"data: [DONE]\n\n")
        return response
