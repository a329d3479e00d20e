"""How long a checkpoint keeps a real model from training."""

import os
import time
from pathlib import Path

from trainer import parameters
from trainer.bench.rows import settings_for, split_rows
from trainer.loop.start import Start
from trainer.loop.tuning import build_trainer
from trainer.train import make_plan

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def save(method: str, folder: Path) -> tuple[float, int]:
    """Returns the seconds until a checkpoint is on the disk, and the default seconds between two."""
    chosen = parameters.parse({"maxSteps": "1", "batchSize": "1"}, method, "sft")
    settings = settings_for(MODEL, method, folder)
    trainer = build_trainer(settings, chosen, make_plan(settings, chosen, split_rows(1), Start(MODEL)))
    trainer.train()
    os.sync()
    start = time.perf_counter()
    trainer._save_checkpoint(trainer.model, None)
    os.sync()
    return time.perf_counter() - start, chosen.checkpointSeconds
