"""The stand-in as a process on loopback, and adapters for it that PEFT made."""

import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

COMMAND = [sys.executable, "-m", "vllm_stand_in"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
LOOPBACK = ["--host", "127.0.0.1", "--port", "0"]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def make_adapter(base: Path, folder: Path, seed: int = 0, **options: Any) -> Any:
    """Saves an adapter with random weights, and returns the model that wears it."""
    torch.manual_seed(seed)
    config = LoraConfig(**{"r": 4, "lora_alpha": 6, "target_modules": "all-linear"} | options)
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(base), config)
    for name, weight in model.named_parameters():
        if "lora_" in name:
            weight.data.normal_(std=0.1)
    model.save_pretrained(folder)
    return model.eval()


class Server:
    def __init__(self, command: list[str], **environment: str) -> None:
        self.process = subprocess.Popen(
            command,
            env=ENVIRONMENT | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
        )
        assert self.process.stdout
        self.log: list[str] = []
        for line in self.process.stdout:
            self.log.append(line)
            if line.startswith("Serving on port"):
                break
        else:
            raise AssertionError(f"it exited with {self.process.wait()}: {self.log}")
        headers = {"Authorization": f"Bearer {environment.get('VLLM_API_KEY')}"}
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{line.split()[-1]}", headers=headers, timeout=60)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()

    def post(self, path: str, **body: Any) -> Any:
        return self.http.post(f"/v1/{path}", json=body).raise_for_status().json()

    def stream(self, path: str, **body: Any) -> Iterator[Any]:
        with self.http.stream("POST", f"/v1/{path}", json=body | {"stream": True}) as response:
            assert response.headers["Content-Type"].startswith("text/event-stream")
            for line in filter(None, response.iter_lines()):
                if line == "data: [DONE]":
                    return
                yield json.loads(line.removeprefix("data: "))
        raise AssertionError("the stream ended without [DONE]")

    def metric(self, name: str) -> float:
        [line] = [line for line in self.http.get("/metrics").text.splitlines() if line.startswith(f"vllm:{name}{{")]
        assert 'engine="0"' in line and 'model_name="' in line
        return float(line.split()[-1])
