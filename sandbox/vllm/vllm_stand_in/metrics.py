"""The Prometheus metrics that /metrics serves, with vLLM's names and labels."""

from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram


class Metrics:
    def __init__(self, model_name: str) -> None:
        self.registry = CollectorRegistry()
        self.labels = {"model_name": model_name, "engine": "0"}
        self.running = self.add(Gauge, "num_requests_running", "Requests that are being answered.")
        self.waiting = self.add(Gauge, "num_requests_waiting", "Requests that wait for their turn.")
        self.cache_usage = self.add(Gauge, "kv_cache_usage_perc", "Tokens held, as a share of the most there can be.")
        self.add(Counter, "num_preemptions", "The stand-in preempts no request.")
        self.cache_hits = self.add(Counter, "prefix_cache_hits", "Tokens that were found in the prefix cache.")
        self.adapters = Gauge(
            "vllm:lora_requests_info", "Adapters in use.", ["running_lora_adapters"], registry=self.registry
        )
        self.prompt_tokens = self.add(Counter, "prompt_tokens", "Tokens read.")
        self.generation_tokens = self.add(Counter, "generation_tokens", "Tokens written.")
        self.queue_time = self.add(Histogram, "request_queue_time_seconds", "From arrival to the start of work.")
        self.first_token_time = self.add(Histogram, "time_to_first_token_seconds", "From arrival to the first token.")
        self.total_time = self.add(Histogram, "e2e_request_latency_seconds", "From arrival to the last token.")
        labels = [*self.labels, "finished_reason"]
        finished = Counter("vllm:request_success", "Requests that have ended.", labels, registry=self.registry)
        self.finished = {
            why: finished.labels(**self.labels, finished_reason=why) for why in ("stop", "length", "abort")
        }

    def add(self, kind: Any, name: str, description: str) -> Any:
        return kind(f"vllm:{name}", description, list(self.labels), registry=self.registry).labels(**self.labels)
