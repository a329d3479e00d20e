"""The device that this process trains on, and the precision that suits it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch
from transformers import BitsAndBytesConfig

from trainer.report import Failure, Reason, say
from trainer.settings import Settings

GIB = 2**30
# What the trainer's processes hold besides the model.
PROCESSES_GIB = 3


@dataclass(frozen=True)
class Hardware:
    device: str
    precision: str
    memory_gib: float
    # The first number of the GPU's compute capability: 7 for a T4, 8 for an L4, 9 for an H100. It is 0 for a CPU.
    generation: int = 0

    @property
    def dtype(self) -> torch.dtype:
        return {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}[self.precision]

    def model_options(self, method: str) -> dict[str, Any]:
        # Weights that are trained stay in 32 bits, because in 16 bits small updates would be rounded to zero.
        options = {"dtype": torch.float32 if method == "full" else self.dtype}
        if method == "qlora":
            options["quantization_config"] = BitsAndBytesConfig(
                load_in_4bit=True,
                bnb_4bit_quant_type="nf4",
                bnb_4bit_use_double_quant=True,
                bnb_4bit_compute_dtype=self.dtype,
            )
        return options


def host_memory_gib() -> float:
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else ""
    return float(int(text) if text.isdecimal() else psutil.virtual_memory().total) / GIB


def require_host_memory(model_bytes: int, reason: Reason, action: str, alternative: str) -> None:
    needed = model_bytes / GIB + PROCESSES_GIB
    if needed > host_memory_gib():
        raise Failure(
            reason,
            f"{action} needs about {needed:.0f} GiB of the pod's own memory, and it has {host_memory_gib():.0f}; use a "
            f"pool with a larger machineType, or {alternative}",
        )


def detect(settings: Settings) -> Hardware:
    if settings.gpus and os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        say("note: CUDA_VISIBLE_DEVICES is empty, so this run trains on the CPU")
    elif settings.gpus:
        if not torch.cuda.is_available():
            raise Failure(
                "Error",
                f"the run asks for a GPU, but PyTorch (built for CUDA {torch.version.cuda}) can use none; "
                "check the node's driver (CUDA 13 needs 580 or later), or set gpus to 0",
            )
        index = int(os.environ.get("LOCAL_RANK", "0"))
        gpu = torch.cuda.get_device_properties(index)
        # A time-shared GPU reports all of its memory, though only a share is ours.
        memory = min(gpu.total_memory / GIB, settings.gpu_memory_gib or float("inf"))
        # The GPU's generation decides, because is_bf16_supported() is also true on a T4, which only emulates bf16.
        return Hardware(f"cuda:{index}", "bf16" if gpu.major >= 8 else "fp16", memory, gpu.major)
    return Hardware("cpu", "fp32", host_memory_gib())
