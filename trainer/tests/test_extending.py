"""The recipes in docs/develop/extending.md: an objective or strategy needs only its own file and a line in a table."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

from runs import REPOSITORY, SAMPLE_ROWS, Run
from trainer import parameters
from trainer.data.cells import as_text
from trainer.data.forms import FORMS, Form, forms_of
from trainer.data.rows import Row
from trainer.model.hardware import GIB, Hardware
from trainer.objectives.sft import SFT
from trainer.strategies import memory
from trainer.strategies.ddp import DDP


def test_the_crd_and_the_parameters_name_exactly_the_trainers_objectives_and_forms() -> None:
    spec = (REPOSITORY / "api" / "v1" / "modeltuning.go").read_text()
    [allowed] = re.findall(r"Enum=(\S+)\n(?:\s*//.*\n)*\s*Objective ", spec)
    assert set(allowed.split(";")) == set(parameters.OBJECTIVES) == set(FORMS)
    assert set(parameters.RULES["datasetFormat"]["choices"]) == {"auto", *forms_of(None)}


class RiddleForm(Form):
    def read(self, cells: dict[str, Any]) -> Row:
        row = super().read(cells)
        return {"prompt": row["riddle"], "completion": row["key"]}


class QUIZ(SFT):
    """A new objective, which learns as SFT does."""


def test_a_new_objective_brings_its_own_columns_and_default(
    tmp_path: Path, tiny: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setitem(sys.modules, "trainer.objectives.quiz", SimpleNamespace(QUIZ=QUIZ))
    monkeypatch.setitem(FORMS, "quiz", {"riddle": RiddleForm({"riddle": as_text, "key": as_text})})
    monkeypatch.setitem(parameters.OBJECTIVES, "quiz", {"full": 1e-4, "lora": 3e-3})
    rows = [{"riddle": row["prompt"], "key": row["completion"]} for row in SAMPLE_ROWS]
    run = Run(tmp_path / "quiz", tiny, rows, objective="quiz", parameters={"maxSteps": 4})
    assert run.attempt() == 0, run.outcome()
    assert run.read("settings.json")["parameters"]["learningRate"] == 3e-3
    assert run.read("metrics.json")["heldOutLossAfter"] < run.read("metrics.json")["heldOutLossBefore"]
    assert "these need objective quiz" in Run(tmp_path / "sft", tiny, rows).failure("BadDataset")


class TooLarge(DDP):
    def model_bytes(self, *_: Any) -> float:
        return 100 * GIB


class Labelled(DDP):
    def load(self, name: str, method: str, hardware: Hardware) -> Any:
        model = super().load(name, method, hardware)
        model.config.label = "loaded by Labelled"
        return model


def test_the_first_strategy_that_fits_loads_and_saves_the_model(
    tmp_path: Path, tiny: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(memory, "STRATEGIES", [TooLarge(), Labelled(), DDP()])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    run = Run(tmp_path, tiny, method="full", gpus=1, gpuMemoryGiB=24, parameters={"maxSteps": 1})
    assert run.attempt() == 0, run.outcome()
    assert run.read("model/config.json")["label"] == "loaded by Labelled"
