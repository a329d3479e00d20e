"""The model, rows and settings that the benchmarks share."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

from trainer.data.rows import LocatedRow, Rows, StoredRows
from trainer.settings import Settings
from trainer.tests.tiny_model import SAMPLE_DATASET, make_tiny_model

TICKETS = [json.loads(line) for line in SAMPLE_DATASET.read_text().splitlines()]
TICKETS_IN_A_ROW = (1, 1, 1, 2, 2, 3, 5, 10)


def small_model(folder: Path) -> tuple[str]:
    return (str(make_tiny_model(folder, scale=4)),)


def mixed_rows(tickets: list[dict[str, str]], count: int) -> Iterator[LocatedRow]:
    generator = random.Random(0)
    for row in range(count):
        group = generator.sample(tickets, TICKETS_IN_A_ROW[row % len(TICKETS_IN_A_ROW)])
        yield "", {name: "\n".join(ticket[name] for ticket in group) for name in group[0]}


def write_rows(path: Path, count: int) -> None:
    """The rows are numbered, or most would have thousands of duplicates, which are held out along with them."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        for number, (_, row) in enumerate(mixed_rows(TICKETS, count)):
            file.write(json.dumps(row | {"prompt": f"{number}. {row['prompt']}"}) + "\n")


def split_rows(count: int) -> Rows:
    return Rows(train=StoredRows(mixed_rows(TICKETS[16:], count)), held_out=StoredRows(mixed_rows(TICKETS[:16], 32)))


def settings_for(model: str, method: str, folder: Path) -> Settings:
    paths = {"volumeDir": str(folder), "outputDir": str(folder), "terminationLog": f"{folder}/log", "dataSetName": ""}
    return Settings({"baseModel": model, "method": method, "objective": "sft", "gpus": 0} | paths)
