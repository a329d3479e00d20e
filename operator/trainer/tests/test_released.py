"""A run that the released trainer began is finished by today's. testdata/README.md says how the run was made."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from runs import Run

RELEASED = Path(__file__).parent / "testdata" / "released-run"


def test_a_released_checkpoint_is_resumed_and_ends_as_the_released_trainer_would_have(tmp_path: Path) -> None:
    run = Run(tmp_path, RELEASED / "base", parameters=json.loads((RELEASED / "parameters.json").read_bytes()))
    shutil.copy(RELEASED / "rows.jsonl", run.dataset)
    shutil.copytree(RELEASED / "checkpoints", run.output / "checkpoints")

    assert run.attempt() == 0, run.outcome()

    metrics, unbroken = run.read("metrics.json"), json.loads((RELEASED / "unbroken-metrics.json").read_bytes())
    assert (metrics["resumedFromStep"], metrics["steps"]) == (3, 8)
    assert dict(metrics["trainingLoss"]) == pytest.approx(dict(unbroken["trainingLoss"]), abs=1e-4)
    assert dict(metrics["heldOutLoss"]) == pytest.approx(dict(unbroken["heldOutLoss"]), abs=1e-4)
    # One step moves a weight by up to 0.01, so a lost optimizer state or another order of rows is far outside this.
    torch.testing.assert_close(run.weights(), load_file(RELEASED / "unbroken.safetensors"), atol=1e-4, rtol=0)
