"""Fully sharded data parallel (FSDP2): each GPU holds a share of every weight, and gathers one block at a time.

This calls PyTorch's fully_shard itself. accelerate's wrapper does nothing on CPU, where it could not be tested, loads
a copy of the model into the host's memory for each rank, and leaves a reference model in one piece.
"""

from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from safetensors.torch import save_file
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict, set_optimizer_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard, register_fsdp_forward_method
from torch.distributed.tensor import DTensor

from trainer.checkpoints import SHARDS
from trainer.model import experts
from trainer.model.base_model import empty_model, load_config, load_weights
from trainer.model.hardware import Hardware, require_host_memory
from trainer.model.multimodal import ADAPTER_CONFIG, ADAPTER_WEIGHTS, freeze_non_text
from trainer.settings import rank, world_size
from trainer.strategies.strategy import Strategy, Weights

# PEFT puts the adapter's name into the names of its weights, and leaves it out when it saves them.
ADAPTER = ".default."


def blocks_of(model: Any) -> list[Any]:
    """Returns the model's repeated blocks, each after the blocks inside it."""
    kinds = {kind for module in model.modules() for kind in getattr(module, "_no_split_modules", None) or ()}
    return [module for module in reversed(list(model.modules())) if type(module).__name__ in kinds]


def take_from_rank_0(tensor: Any, device: str, dtype: torch.dtype) -> None:
    values = torch.empty(tensor.shape, device=device, dtype=dtype)
    if rank() == 0:
        values.copy_(tensor.data)
    dist.broadcast(values, src=0)
    tensor.data = values


def host_bytes(model: Any, method: str) -> int:
    """Returns what rank 0 holds in its pod's own memory: copied experts, or a fully tuned model while it is saved."""
    copied = experts.copied_weights(model)
    return int(4 * (model.num_parameters() + copied) if method == "full" else model.dtype.itemsize * copied)


def shard(model: Any, hardware: Hardware, dtype: torch.dtype) -> None:
    """Sends rank 0's weights to the GPUs block by block, so that the whole model is never on one."""
    mesh = init_device_mesh(hardware.device.partition(":")[0], (world_size(),))
    policy = MixedPrecisionPolicy(param_dtype=hardware.dtype, reduce_dtype=torch.float32, cast_forward_inputs=False)
    for _, buffer in model.named_buffers(remove_duplicate=False):
        take_from_rank_0(buffer, hardware.device, buffer.dtype)
    for module in [*blocks_of(model), model]:
        for weight in module.parameters():
            if not isinstance(weight, DTensor):
                take_from_rank_0(weight, hardware.device, torch.float32 if weight.requires_grad else dtype)
        fully_shard(module, mesh=mesh, mp_policy=policy, reshard_after_forward=True)
    register_fsdp_forward_method(model, "generate")


def tuned_weights(model: Any) -> dict[str, Any]:
    weights = model.state_dict()
    return {name: weight for name, weight in weights.items() if ADAPTER in name or not hasattr(model, "peft_config")}


class ShardedMixin:
    """Makes a TRL trainer shard its models, and has every rank write and read its own part of a checkpoint."""

    hardware: Hardware

    def __init__(self: Any, **parts: Any) -> None:
        if reference := parts.get("ref_model"):
            shard(reference.requires_grad_(False), self.hardware, self.hardware.dtype)
        super().__init__(**parts)
        shard(self.model, self.hardware, self.hardware.dtype)
        # In this mode accelerate adds mixed precision, and does not wrap the model for data parallel training.
        self.accelerator.prepare_model = partial(self.accelerator.prepare_model, evaluation_mode=True)

    def _move_model_to_device(self, *_: Any) -> None:
        """Does nothing, since shard() moves the model."""

    def _clip_grad_norm(self, model: Any) -> Any:
        norm = super()._clip_grad_norm(model)  # type: ignore[misc]
        return norm.full_tensor() if isinstance(norm, DTensor) else norm

    def save_model(self: Any, folder: str, **_: Any) -> None:
        """Writes what startFrom needs beside the weights."""
        if rank() == 0:
            description = self.model.peft_config["default"] if hasattr(self.model, "peft_config") else self.model.config
            description.save_pretrained(folder)
            self.processing_class.save_pretrained(folder)

    def sharded_state(self: Any) -> dict[str, Any]:
        optimizer = get_optimizer_state_dict(self.model, self.optimizer.optimizer)
        return {"model": tuned_weights(self.model), "optimizer": optimizer}

    def _save_optimizer_and_scheduler(self: Any, folder: str) -> None:
        dcp.save(self.sharded_state(), checkpoint_id=Path(folder, SHARDS))
        if rank() == 0:
            torch.save(self.lr_scheduler.state_dict(), Path(folder, "scheduler.pt"))

    def _load_from_checkpoint(self, *_: Any) -> None:
        """Does nothing. The weights are read together with the optimizer's state."""

    def _load_optimizer_and_scheduler(self: Any, folder: str) -> None:
        state = self.sharded_state()
        dcp.load(state, checkpoint_id=Path(folder, SHARDS))
        self.model.load_state_dict(state["model"], strict=False)
        set_optimizer_state_dict(self.model, self.optimizer.optimizer, state["optimizer"])
        self.lr_scheduler.load_state_dict(torch.load(Path(folder, "scheduler.pt"), weights_only=True))


class FSDP(Strategy):
    name = "fsdp"

    def suits(self, method: str, ranks: int) -> bool:
        return method != "qlora" and ranks > 1

    def model_bytes(self, weights: Weights, method: str, frozen_bytes: int, with_reference: bool, ranks: int) -> float:
        # Each GPU gathers what is outside the blocks, the block that it works on, and the next, which is on its way.
        count, gathered = weights.linear + weights.other, weights.outside_blocks + 2 * weights.block
        if method != "full":
            return (frozen_bytes * count + 18 * weights.adapter) / ranks + 2 * frozen_bytes * gathered
        # A gathered weight is there twice while it is copied, and has a gradient in 16 bits and in 32.
        return (16 + frozen_bytes * with_reference) * count / ranks + (3 * frozen_bytes + 4) * gathered

    def load(self, name: str, method: str, hardware: Hardware) -> Any:
        if hardware.device != "cpu":
            needed = host_bytes(empty_model(load_config(name)), method)
            require_host_memory(needed, "ModelTooLarge", "sharding this model", "a smaller model")
        # In the files' own precision most weights are only mapped into memory. A mixture's experts are copied, and a
        # copy for each rank would not fit, so rank 0 alone reads the weights.
        model = load_weights(name, dtype="auto", device_map="cpu" if rank() == 0 else "meta")
        # Only the files' values tell whether weights are tied, and every rank must list the same weights.
        ties = [model.all_tied_weights_keys]
        dist.broadcast_object_list(ties, src=0)
        if rank() != 0:
            # This takes no memory, since nothing is written there before shard() replaces the weights.
            model.to_empty(device="cpu").all_tied_weights_keys = ties[0]
            model.tie_weights(recompute_mapping=False)
        freeze_non_text(model)
        return model

    def make_trainer(self, trl_class: Any, hardware: Hardware) -> Any:
        return type(trl_class.__name__, (ShardedMixin, trl_class), {"hardware": hardware})

    def whole_weights(self, trainer: Any) -> dict[str, Any]:
        whole, by_identity = {}, {}
        parameters = dict(trainer.model.named_parameters(remove_duplicate=False))
        for name, weight in tuned_weights(trainer.model).items():
            # Tied weights must stay one tensor, or they would be saved twice.
            identity = id(parameters.get(name, weight))
            if identity not in by_identity:
                gathered = weight.full_tensor() if isinstance(weight, DTensor) else weight
                by_identity[identity] = gathered.cpu() if rank() == 0 else None
            whole[name] = by_identity[identity]
        return whole


def join_shards(checkpoint: Path, target: Path) -> None:
    """Writes a sharded checkpoint's weights as the file that an unsharded checkpoint has."""
    entries = dcp.FileSystemReader(checkpoint / SHARDS).read_metadata().state_dict_metadata
    weights = {
        name.removeprefix("model."): torch.empty(entry.size, dtype=entry.properties.dtype)
        for name, entry in entries.items()
        if name.startswith("model.")
    }
    dcp.load({"model": weights}, checkpoint_id=checkpoint / SHARDS, no_dist=True)
    file = ADAPTER_WEIGHTS if (checkpoint / ADAPTER_CONFIG).exists() else "model.safetensors"
    save_file({name.replace(ADAPTER, "."): weight for name, weight in weights.items()}, target / file, {"format": "pt"})
