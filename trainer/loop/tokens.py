"""Keeps a run's tokenized data in its folder on the volume, so that no later pod reads or tokenizes the data again."""

import errno
import hashlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from trainer import scratch
from trainer.data import dataset
from trainer.model.encoder import Encoder
from trainer.objectives.examples import Examples, RowSummary, as_dataset
from trainer.report import say, still_preparing
from trainer.settings import Settings

# A bucket is slow for each file, and fast for many at once.
PARALLEL_COPIES = 8


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def tokenizer_version(encoder: Encoder) -> str:
    tokenizer = encoder.tokenizer
    return digest([tokenizer.get_vocab(), getattr(tokenizer, "chat_template", None), sorted(encoder.stop_tokens)])


def dataset_version(settings: Settings) -> str:
    """Changes when the dataset's files do. A ConfigMap's files are new in each pod, so their content counts."""
    path = dataset.local_path(settings)
    if not path:
        return ""
    files = sorted(file for file in (path, *path.rglob("*")) if file.is_file() and file.suffix != ".py")
    if path == settings.config_map_dir:
        return digest([file.read_bytes().hex() for file in files if file.parent == path])
    return digest([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])


def copy_all(sources: list[Path], targets: list[Path]) -> None:
    with ThreadPoolExecutor(PARALLEL_COPIES) as pool:
        for done, _ in enumerate(pool.map(shutil.copyfile, sources, targets), 1):
            still_preparing(done)


def files_of(examples: Any) -> list[Path]:
    return [] if examples is None else [Path(file["filename"]) for file in examples.cache_files]


def delete(settings: Settings) -> None:
    # The index goes first, so that half-deleted tokens never look complete.
    if settings.tokens_index.exists():
        settings.tokens_index.unlink()
    shutil.rmtree(settings.tokens_dir, ignore_errors=True)


def store(settings: Settings, examples: Examples, encoder: Encoder) -> None:
    """Raises an OSError, and leaves nothing behind, if the volume can't take the tokens."""
    lengths = scratch.new_file()
    examples.lengths.tofile(lengths)
    sources = {"lengths": [lengths], "train": files_of(examples.train), "heldOut": files_of(examples.held_out)}
    files = {f"{kind}-{number}": path for kind, paths in sources.items() for number, path in enumerate(paths)}
    index = {
        "sizes": {name: path.stat().st_size for name, path in files.items()},
        "longest": examples.longest,
        "rows": asdict(examples.rows),
        "tokenizer": tokenizer_version(encoder),
        "dataset": dataset_version(settings),
    }
    delete(settings)
    try:
        settings.tokens_dir.mkdir(parents=True)
        # The run's checkpoints and result need room too, and can't be made again.
        if 2 * sum(path.stat().st_size for path in files.values()) > shutil.disk_usage(settings.tokens_dir).free:
            raise OSError(errno.ENOSPC, "the tokens would take more than half of the volume's free space")
        copy_all(list(files.values()), [settings.tokens_dir / name for name in files])
        settings.tokens_index.write_text(json.dumps(index))
    except OSError:
        delete(settings)
        raise


def load(settings: Settings, encoder: Encoder) -> Examples | None:
    """Returns None unless the tokens are whole, and were made by this very tokenizer.

    They are copied to the pod's disk, since each step reads a few rows from all over them, which a bucket does slowly.
    """
    try:
        index = json.loads(settings.tokens_index.read_bytes())
        if index["tokenizer"] != tokenizer_version(encoder):
            raise ValueError("the model's tokenizer or chat template has changed")
        copies = {name: scratch.new_file() for name in index["sizes"]}
        copy_all([settings.tokens_dir / name for name in copies], list(copies.values()))
        if {name: path.stat().st_size for name, path in copies.items()} != index["sizes"]:
            raise ValueError("a file has been cut short")
    except (FileNotFoundError, ValueError) as error:
        say(f"the data is tokenized again, because the stored tokens can't be used: {error}")
        return None
    rows = RowSummary(**index["rows"])
    say(f"using the tokens in {settings.tokens_dir}", *(f"note: {text}" for text in rows.notes))
    if index["dataset"] != dataset_version(settings):
        rows.note(f"{settings.dataset_name} has changed since it was prepared; the run trains on it as it was then")
    train, held_out = (
        as_dataset([path for name, path in copies.items() if name.startswith(kind)]) for kind in ("train", "heldOut")
    )
    return Examples(train, held_out, np.fromfile(copies["lengths-0"], np.int32), index["longest"], rows)
