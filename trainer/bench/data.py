"""From a file to tokens that are ready to train on."""

import time
from pathlib import Path

from trainer import parameters, scratch
from trainer.bench.rows import write_rows
from trainer.data import dataset
from trainer.data.splits import hold_out
from trainer.model.encoder import Encoder
from trainer.objectives import sft
from trainer.objectives.examples import encode_rows


def prepare(model: str, row_count: int, folder: Path) -> tuple[float, float]:
    """Returns the file's MiB, and the seconds taken, without those for imports and the tokenizer."""
    path, chosen = folder / "rows.jsonl", parameters.parse({}, "lora", "sft")
    write_rows(path, row_count)
    encoder, start = Encoder(model, chosen), time.perf_counter()
    hold_out(rows := dataset.read_path(path, "sft", chosen), chosen)
    encode_rows(sft.SFT(), rows, encoder)
    scratch.clear()
    return path.stat().st_size / 2**20, time.perf_counter() - start
