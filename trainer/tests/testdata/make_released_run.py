"""Writes released-run/ with the trainer of the released commit. README.md in this folder has the command."""

import json
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import torch
from trainer.supervisor import Supervisor
from transformers import AutoConfig, AutoModelForCausalLM

from runs import SAMPLE_ROWS, Run
from tiny_model import make_tiny_model

PARAMETERS = {"learningRate": 0.01, "maxSteps": 8, "batchSize": 4, "loraRank": 2, "loraDropout": 0.1}
begin_step = Supervisor.on_step_begin


def stop_in_third_step(self, args, state, control, **others):
    begin_step(self, args, state, control, **others)
    if state.global_step == 2:
        signal.raise_signal(signal.SIGTERM)


def main(scratch: Path, kept: Path) -> None:
    model = make_tiny_model(scratch / "model")
    config = AutoConfig.from_pretrained(model, hidden_size=8, intermediate_size=16, head_dim=4)
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).save_pretrained(model)

    stopped, unbroken = (Run(scratch / name, model, SAMPLE_ROWS[:20], parameters=PARAMETERS) for name in "ab")
    with patch.object(Supervisor, "on_step_begin", stop_in_third_step):
        assert stopped.attempt() == 143
    assert unbroken.attempt() == 0

    shutil.copytree(model, kept / "base")
    shutil.copytree(stopped.output / "checkpoints", kept / "checkpoints")
    shutil.copy(stopped.dataset, kept)
    shutil.copy(unbroken.output / "model" / "adapter_model.safetensors", kept / "unbroken.safetensors")
    shutil.copy(unbroken.output / "metrics.json", kept / "unbroken-metrics.json")
    (kept / "parameters.json").write_text(json.dumps(PARAMETERS) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), Path(sys.argv[1]))
