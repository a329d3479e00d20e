"""Schedules the answers. They take turns on one thread, a token at a time, so that all of them can stream."""

import argparse
import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from vllm_stand_in.adapters import Adapter, Adapters
from vllm_stand_in.errors import Refusal, engine_is_dead
from vllm_stand_in.metrics import Metrics
from vllm_stand_in.model import Model
from vllm_stand_in.sequence import Sequence

log = logging.getLogger(__name__)


class Engine:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.model = Model(options)
        self.adapters = Adapters(self.model.network, options)
        self.on_thread = partial(asyncio.get_running_loop().run_in_executor, ThreadPoolExecutor(1))
        self.changed = asyncio.Condition()
        self.waiting: set[Sequence] = set()
        self.running: dict[Sequence, Adapter | None] = {}
        self.draining = False
        self.aborting = False
        self.died = asyncio.Event()
        self.metrics = Metrics(options.served_model_name[0])
        self.metrics.running.set_function(lambda: len(self.running))
        self.metrics.waiting.set_function(lambda: len(self.waiting))
        self.metrics.cache_usage.set_function(self.cache_usage)

    def cache_usage(self) -> float:
        held = sum(len(sequence.prompt) + len(sequence.tokens) for sequence in self.running)
        return float(held / (self.model.max_length * self.options.max_num_seqs))

    def can_start(self, adapter: Adapter | None) -> bool:
        adapters = {adapter, *self.running.values()} - {None}
        return bool(len(self.running) < self.options.max_num_seqs and len(adapters) <= self.options.max_loras)

    def step(self, sequence: Sequence, adapter: Adapter | None) -> None:
        self.adapters.activate(adapter)
        sequence.advance(adapter.name if adapter else None)

    def check_alive(self) -> None:
        if self.died.is_set():
            raise engine_is_dead()

    def check_takes_requests(self) -> None:
        self.check_alive()
        if self.draining:
            raise Refusal("cannot schedule new futures after shutdown", 500)

    async def load_adapter(self, name: str, path: str, replace: bool) -> None:
        self.check_alive()
        # vLLM never exits once it has been asked for this while it stops.
        if self.draining:
            time.sleep(10**6)
        await self.on_thread(self.adapters.load, name, path, replace)

    async def advance(self, sequence: Sequence, adapter: Adapter | None) -> None:
        self.check_alive()
        try:
            await self.on_thread(self.step, sequence, adapter)
        # In vLLM, too, any error in a step ends the engine for everyone.
        except Exception:
            log.exception("EngineCore encountered a fatal error.")
            self.died.set()
        self.check_alive()

    async def generate(self, sequence: Sequence, adapter: Adapter | None) -> AsyncGenerator[None, None]:
        """Yields after each token. At the last yield, the sequence's finish_reason is set."""
        arrived = time.monotonic()
        self.waiting.add(sequence)
        try:
            async with self.changed:
                await self.changed.wait_for(lambda: self.aborting or self.can_start(adapter))
            self.waiting.remove(sequence)
            self.running[sequence] = adapter
            if adapter:
                self.metrics.adapters.labels(adapter.name).set_to_current_time()
            self.metrics.queue_time.observe(time.monotonic() - arrived)
            while not sequence.finish_reason:
                if self.aborting:
                    sequence.finish_reason = "abort"
                else:
                    await self.advance(sequence, adapter)
                    self.count_token(sequence, arrived)
                yield
        finally:
            self.metrics.finished[sequence.finish_reason or "abort"].inc()
            self.metrics.total_time.observe(time.monotonic() - arrived)
            sequence.cache = None
            self.waiting.discard(sequence)
            self.running.pop(sequence, None)
            # Starlette cancels every await of a stream whose client has left.
            self.notifying = asyncio.create_task(self.notify())

    async def notify(self) -> None:
        async with self.changed:
            self.changed.notify_all()

    def count_token(self, sequence: Sequence, arrived: float) -> None:
        self.metrics.generation_tokens.inc()
        if len(sequence.tokens) == 1:
            self.metrics.prompt_tokens.inc(len(sequence.prompt))
            self.metrics.cache_hits.inc(sequence.cached_tokens)
            self.metrics.first_token_time.observe(time.monotonic() - arrived)

    async def shut_down(self) -> None:
        """As in vLLM, new requests get 500, and those under way are aborted once --shutdown-timeout has passed."""
        self.draining = True
        async with self.changed:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self.options.shutdown_timeout):
                    await self.changed.wait_for(lambda: not self.running and not self.waiting)
            self.aborting = True
            self.changed.notify_all()
