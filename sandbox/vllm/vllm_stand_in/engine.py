"""Schedules the answers. They take turns on one thread, a token at a time, so that all of them can stream."""

import argparse
import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from vllm_stand_in.adapters import Adapter, Adapters
from vllm_stand_in.metrics import Metrics
from vllm_stand_in.model import Model
from vllm_stand_in.sequence import Sequence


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
        sequence.advance()

    async def generate(self, sequence: Sequence, adapter: Adapter | None) -> AsyncGenerator[None, None]:
        """Yields after each token. At the last yield, the sequence's finish_reason is set."""
        arrived, rejected = time.monotonic(), self.draining
        self.waiting.add(sequence)
        try:
            async with self.changed:
                await self.changed.wait_for(lambda: rejected or self.aborting or self.can_start(adapter))
            self.waiting.remove(sequence)
            self.running[sequence] = adapter
            self.metrics.queue_time.observe(time.monotonic() - arrived)
            while not sequence.finish_reason:
                if rejected or self.aborting:
                    sequence.finish_reason = "abort"
                else:
                    await self.on_thread(self.step, sequence, adapter)
                    self.count_token(sequence, arrived)
                yield
        finally:
            self.metrics.finished[sequence.finish_reason or "abort"].inc()
            self.metrics.total_time.observe(time.monotonic() - arrived)
            sequence.cache = None
            self.waiting.discard(sequence)
            self.running.pop(sequence, None)
            async with self.changed:
                self.changed.notify_all()

    def count_token(self, sequence: Sequence, arrived: float) -> None:
        self.metrics.generation_tokens.inc()
        if len(sequence.tokens) == 1:
            self.metrics.prompt_tokens.inc(len(sequence.prompt))
            self.metrics.first_token_time.observe(time.monotonic() - arrived)

    async def shut_down(self) -> None:
        """As in vLLM, new requests are aborted at once, and those under way once --shutdown-timeout has passed."""
        self.draining = True
        async with self.changed:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self.options.shutdown_timeout):
                    await self.changed.wait_for(lambda: not self.running and not self.waiting)
            self.aborting = True
            self.changed.notify_all()
