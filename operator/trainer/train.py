"""From checked rows to a saved model: the part of a run that needs PyTorch."""

import shutil
from dataclasses import asdict
from typing import Any

import torch.distributed as dist

from trainer import hardware, memory, multimodal, results
from trainer.checkpoints import Checkpoints
from trainer.encoder import Encoder
from trainer.objective import objective_named
from trainer.parameters import Parameters
from trainer.report import say
from trainer.rows import Rows
from trainer.settings import Settings, rank, world_size
from trainer.sigterm import Sigterm
from trainer.supervisor import Supervisor, diverged, highest_of_all_ranks
from trainer.tuning import build_trainer


def train(settings: Settings, parameters: Parameters, rows: Rows, sigterm: Sigterm) -> dict[str, Any]:
    checkpoints = Checkpoints(settings.checkpoint_dir, rows.fingerprint())
    newest = checkpoints.newest_step() if rank() == 0 else 0

    encoder = Encoder(settings.model_source(), parameters)
    examples = objective_named(settings.objective).encode_rows(rows, encoder)
    shape = memory.ModelShape(encoder.config, settings, parameters, examples.lengths())
    if settings.gpus and settings.gpu_memory_gib:
        memory.choose_strategy(shape, settings, settings.gpu_memory_gib)
    device = hardware.detect(settings)
    # A GPU has a little less memory than its nominal size, and on an existing cluster the nominal size is unknown.
    if device.device != "cpu":
        memory.choose_strategy(shape, settings, device.memory_gib)
    split = memory.choose_split(shape, parameters, device)
    used = {"device": device.device, "precision": device.precision, "ranks": world_size()}
    used |= {"passesPerBatch": split.passes, "gradientCheckpointing": split.gradient_checkpointing}
    say(f"{len(rows.train)} rows to train on and {len(rows.held_out)} held out; {used}")

    # Only a single rank can have written such a checkpoint, because several ranks failed on such an adapter.
    adapt_non_text = world_size() == 1 and newest > 0 and multimodal.adapts_non_text_layers(checkpoints.path(newest))
    trainer = build_trainer(settings, parameters, device, shape, split, examples, adapt_non_text)
    if rank() == 0:
        checkpoints.prune()
        results.write_settings(settings, asdict(parameters), used | {"chatTemplate": encoder.chat})
    # All ranks resume from the step that rank 0 found, because another node's view of a bucket can be out of date.
    [resumed] = highest_of_all_ranks([newest], trainer.args.device)
    if resumed:
        say(f"going on from the checkpoint at step {resumed}")
    evaluate = examples.held_out is not None
    trainer.args.eval_on_start = evaluate and not resumed
    trainer.add_callback(Supervisor(parameters, checkpoints, sigterm, evaluate))
    trainer.train(resume_from_checkpoint=str(checkpoints.path(resumed)) if resumed else None)
    if not all(weight.isfinite().all() for weight in trainer.model.parameters() if weight.requires_grad):
        raise diverged("some weights are no longer numbers", trainer.state, parameters)

    shape.strategy.save(trainer, settings.model_dir)
    outcome: dict[str, Any] = {"reason": "Succeeded"}
    if rank() == 0:
        outcome = results.write_all(settings, trainer, encoder.config.model_type, rows, resumed)
        shutil.rmtree(checkpoints.folder, ignore_errors=True)
    if dist.is_initialized():
        highest_of_all_ranks([0], trainer.args.device)  # Waits for rank 0 to finish writing.
        dist.destroy_process_group()
    return outcome
