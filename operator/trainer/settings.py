"""The settings file that the operator writes, and this process's place in the run."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Settings:
    document: dict[str, Any]
    base_model: str
    dataset_name: str
    method: str
    objective: str
    parameters: dict[str, str]
    gpus: int
    pool: str
    gpu_memory_gib: float
    pool_memory_gib: dict[str, float]
    volume_dir: Path
    config_map_dir: Path | None
    output_dir: Path
    termination_log: Path

    @classmethod
    def load(cls, path: Path) -> "Settings":
        document = json.loads(path.read_bytes())
        return cls(
            document=document,
            base_model=document["baseModel"],
            dataset_name=document["dataSetName"],
            method=document["method"],
            objective=document["objective"],
            parameters=document.get("parameters") or {},
            gpus=document["gpus"],
            pool=document.get("pool", ""),
            gpu_memory_gib=document.get("gpuMemoryGiB", 0),
            pool_memory_gib=document.get("poolMemoryGiB") or {},
            volume_dir=Path(document["volumeDir"]),
            config_map_dir=Path(document["configMapDir"]) if document.get("configMapDir") else None,
            output_dir=Path(document["outputDir"]),
            termination_log=Path(document["terminationLog"]),
        )

    def on_volume(self, path: str) -> Path | None:
        """Returns what the path names on the volume, if anything."""
        full = Path(os.path.normpath(self.volume_dir / path))
        return full if self.volume_dir in full.parents and os.path.exists(full) else None


def rank() -> int:
    return int(os.environ.get("RANK", "0"))


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))
