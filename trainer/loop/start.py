"""Finds the weights that a run begins with: its base model's, or with startFrom those that another run left."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from trainer import scratch
from trainer.checkpoints import SHARDS, Checkpoints
from trainer.parameters import Parameters
from trainer.report import Failure, quote
from trainer.settings import Settings, rank

ADAPTER_CONFIG = "adapter_config.json"
# The API server fills this in, so it can't be told from a baseModel that was left out.
DEFAULT_BASE_MODEL = "Qwen/Qwen3-0.6B"
TRAINING_STATE = ("*.pt", "*.pth", "trainer_state.json", "training_args.bin", "complete-*", "format-*", "README.md")


class Start(NamedTuple):
    # A folder or a Hugging Face id.
    base: str
    adapter: Path | None = None


def find_weights(settings: Settings) -> Path:
    """Returns the folder of a model, an adapter or a checkpoint."""
    name, folder = quote(settings.start_from), settings.on_volume(settings.start_from)
    if not folder:
        raise Failure("ModelNotFound", f"startFrom {name} is not on the volume; give a run's name, or its folder")
    if (folder / "result.json").exists():
        return folder / "model"
    checkpoints = Checkpoints(folder / "checkpoints", "")
    if steps := checkpoints.complete_steps():
        return checkpoints.path(steps[-1])
    if folder.match("runs/*/checkpoints/*") and not any(folder.glob("complete-*")):
        raise Failure("ModelNotFound", f"startFrom {name} is a checkpoint that is not complete; give the run's folder")
    if not (folder / ADAPTER_CONFIG).exists() and not (folder / "config.json").exists():
        raise Failure("ModelNotFound", f"startFrom {name} holds no result, checkpoint, model or adapter")
    return folder


def base_of(adapter: Path, settings: Settings) -> str:
    """An adapter means nothing on another model, even one of the same shape."""
    named = json.loads((adapter / ADAPTER_CONFIG).read_bytes()).get("base_model_name_or_path") or ""
    if folder := settings.on_volume(named):
        named = str(folder)
    elif not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", named):
        # It is a path on the machine where the adapter was made.
        return settings.model_source()
    if settings.base_model != DEFAULT_BASE_MODEL and settings.model_source().lower() != named.lower():
        raise Failure(
            "BadParameter",
            f"startFrom is an adapter of {settings.as_base_model(named)}, but baseModel is {settings.base_model}; "
            "leave baseModel out",
        )
    return named


def copy_weights(source: Path, target: Path, settings: Settings) -> None:
    # These import PyTorch, which a run without startFrom does not need yet.
    from trainer.model import merge, multimodal
    from trainer.strategies import fsdp

    copy = scratch.folder() / "start" if settings.method == "full" and (source / ADAPTER_CONFIG).exists() else target
    copy.mkdir(parents=True, exist_ok=True)
    # Only the contents are copied, because a bucket has no permissions or times to set.
    for file in source.iterdir():
        if file.is_file() and not any(map(file.match, TRAINING_STATE)):
            shutil.copyfile(file, copy / file.name)
    if (source / SHARDS).exists():
        fsdp.join_shards(source, copy)
    if (source / ADAPTER_CONFIG).exists():
        multimodal.name_adapter_as_loaded(copy, base_of(copy, settings))
        if settings.method == "full":
            merge.save_merged(base_of(copy, settings), copy, target)


def find_origin(settings: Settings) -> Start:
    """Returns the weights where they are now, which is enough to check a run and to tokenize its data."""
    if not settings.start_from:
        return Start(settings.model_source())
    source = find_weights(settings)
    return Start(base_of(source, settings), source) if (source / ADAPTER_CONFIG).exists() else Start(str(source))


def find_start(settings: Settings) -> Start:
    """The other run may go on and delete its checkpoints, and each attempt needs the same start, so it is copied."""
    if not settings.start_from:
        return Start(settings.model_source())
    folder, marker = settings.start_dir, settings.start_dir / "copied"
    if not marker.exists():
        origin = find_origin(settings)
        source = origin.adapter or Path(origin.base)
        if not origin.adapter and not source.name.startswith("checkpoint-"):
            return origin
        if rank() == 0:
            shutil.rmtree(folder, ignore_errors=True)
            copy_weights(source, folder, settings)
            marker.touch()
        scratch.wait_for(marker)
    return Start(base_of(folder, settings), folder) if (folder / ADAPTER_CONFIG).exists() else Start(str(folder))


def with_adapters_shape(parameters: Parameters, start: Start) -> Parameters:
    """An adapter that a run goes on from keeps its rank, scale and layers."""
    if not start.adapter:
        return parameters
    config = json.loads((start.adapter / ADAPTER_CONFIG).read_bytes())
    own = {"loraRank": config["r"], "loraAlpha": config["lora_alpha"], "loraDropout": config["lora_dropout"]}
    return replace(parameters, loraTargets="all-linear", **own)
