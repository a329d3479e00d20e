"""The device that this process trains on."""

import os
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from trainer.report import Failure, say
from trainer.settings import Settings

GIB = 2**30


@dataclass(frozen=True)
class Hardware:
    device: str
    precision: str
    memory_gib: float

    @property
    def dtype(self) -> torch.dtype:
        return {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}[self.precision]


def host_memory_gib() -> float:
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else ""
    return float(int(text) if text.isdecimal() else psutil.virtual_memory().total) / GIB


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
        # is_bf16_supported() also says yes on a T4, which only emulates it.
        return Hardware(f"cuda:{index}", "bf16" if gpu.major >= 8 else "fp16", memory)
    return Hardware("cpu", "fp32", host_memory_gib())
