"""A run that the released trainer began is finished by today's. testdata/README.md says how the run was made."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from runs import Run

RELEASED = Path(__file__).parent / "testdata" / "released-run"


# The release padded its rows, so its dropout fell on other tokens. With padding, today's steps are exactly the same.
@pytest.mark.parametrize(("padded", "tolerance"), [(True, 1e-4), (False, 0.02)])
def test_a_released_checkpoint_is_resumed_and_ends_as_the_released_trainer_would_have(
    tmp_path, monkeypatch, padded, tolerance
):
    run = Run(tmp_path, RELEASED / "base", parameters=json.loads((RELEASED / "parameters.json").read_bytes()))
    shutil.copy(RELEASED / "rows.jsonl", run.dataset)
    shutil.copytree(RELEASED / "checkpoints", run.output / "checkpoints")
    if padded:
        monkeypatch.setattr("trainer.objectives.unpadded.FAMILIES", ())

    assert run.attempt() == 0, run.outcome()

    metrics, unbroken = run.read("metrics.json"), json.loads((RELEASED / "unbroken-metrics.json").read_bytes())
    assert (metrics["resumedFromStep"], metrics["steps"]) == (3, 8)
    assert dict(metrics["trainingLoss"]) == pytest.approx(dict(unbroken["trainingLoss"]), abs=tolerance)
    # The release weighed a batch's held-out rows by their lengths. Today each counts the same.
    assert dict(metrics["heldOutLoss"]) == pytest.approx(dict(unbroken["heldOutLoss"]), abs=0.02)
    # One step moves a weight by up to 0.01, so a lost optimizer state or another order of rows is far outside 1e-4.
    torch.testing.assert_close(run.weights(), load_file(RELEASED / "unbroken.safetensors"), atol=tolerance, rtol=0)
