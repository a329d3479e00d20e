"""From checked rows to a saved model: the part of a run that needs PyTorch."""

import shutil
from dataclasses import asdict
from typing import Any

import torch.distributed as dist

from trainer import base_model, hardware, memory, multimodal, results
from trainer.checkpoints import Checkpoints
from trainer.dataset import Rows
from trainer.parameters import Parameters
from trainer.report import say
from trainer.settings import Settings, rank, world_size
from trainer.sigterm import Sigterm
from trainer.supervisor import Supervisor, diverged, highest_of_all_ranks
from trainer.tokens import Encoder
from trainer.tuning import build_trainer


def train(settings: Settings, model_name: str, parameters: Parameters, rows: Rows, sigterm: Sigterm) -> dict[str, Any]:
    checkpoints = Checkpoints(settings.output_dir / "checkpoints", rows.fingerprint())
    newest = checkpoints.newest_step() if rank() == 0 else 0

    config = base_model.load_config(model_name)
    encoder = Encoder(model_name, config, parameters)
    examples = encoder.encode(rows)
    workload = memory.measure(config, settings, parameters, examples.lengths())
    if settings.gpus and settings.gpu_memory_gib:
        memory.require_fit(workload, settings, settings.gpu_memory_gib)
    device = hardware.detect(settings)
    # The card has a little less than its nominal size, and on an existing cluster only the card can say.
    if device.device != "cpu":
        memory.require_fit(workload, settings, device.memory_gib)
    plan = memory.choose_plan(workload, parameters, device)
    used = {"device": device.device, "precision": device.precision, "ranks": world_size()}
    used |= {"passesPerBatch": plan.passes, "gradientCheckpointing": plan.gradient_checkpointing}
    say(f"{len(rows.train)} rows to train on and {len(rows.held_out)} held out; {used}")

    # Several ranks never got far with such an adapter, and only rank 0 knows the checkpoint as yet.
    every_half = world_size() == 1 and newest > 0 and multimodal.adapts_every_half(checkpoints.path(newest))
    trainer = build_trainer(settings, model_name, parameters, device, plan, encoder.tokenizer, examples, every_half)
    if rank() == 0:
        checkpoints.prune()
        results.write_settings(settings, asdict(parameters), used | {"chatTemplate": encoder.chat})
    # Rank 0 decides, since another node's view of a bucket can be out of date.
    [resumed] = highest_of_all_ranks([newest], trainer.args.device)
    if resumed:
        say(f"going on from the checkpoint at step {resumed}")
    evaluate = examples.held_out is not None
    trainer.args.eval_on_start = evaluate and not resumed
    trainer.add_callback(Supervisor(parameters, checkpoints, sigterm, evaluate))
    trainer.train(resume_from_checkpoint=str(checkpoints.path(resumed)) if resumed else None)
    if not all(weight.isfinite().all() for weight in trainer.model.parameters() if weight.requires_grad):
        raise diverged("some weights are no longer numbers", trainer.state, parameters)

    outcome: dict[str, Any] = {"reason": "Succeeded"}
    if rank() == 0:
        outcome = results.write_all(settings, trainer, config.model_type, rows, resumed)
        shutil.rmtree(checkpoints.folder, ignore_errors=True)
    if dist.is_initialized():
        highest_of_all_ranks([0], trainer.args.device)
        dist.destroy_process_group()
    return outcome
