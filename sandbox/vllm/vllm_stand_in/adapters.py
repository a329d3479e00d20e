"""Loads LoRA adapters by vLLM's rules, which are narrower than PEFT's."""

import argparse
import hashlib
import json
import logging
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

from vllm_stand_in.errors import Refusal

log = logging.getLogger(__name__)

TENSOR_NAME = re.compile(r"(?:base_model\.model\.)?(.*)\.(?:lora_([AB])\.weight|lora_embedding_([AB]))")
BASE_EMBEDDINGS = (".embed_tokens.base_layer.weight", ".lm_head.base_layer.weight")


@dataclass(frozen=True, eq=False)
class Adapter:
    name: str
    path: str


def read_scale(folder: Path, max_rank: int) -> float:
    """vLLM has one scale for a whole adapter: it reads neither rank_pattern nor alpha_pattern."""
    config = json.loads((folder / "adapter_config.json").read_bytes())
    if missing := {"r", "lora_alpha", "target_modules"} - config.keys():
        raise ValueError(f"Missing required configuration fields: {missing}")
    if config.get("modules_to_save"):
        raise ValueError("vLLM only supports modules_to_save being None.")
    if config.get("use_dora"):
        raise ValueError("vLLM does not yet support DoRA.")
    if config.get("bias", "none") != "none":
        raise ValueError("Adapter bias is not supported.")
    if not 0 < config["r"] <= max_rank:
        raise ValueError(f"LoRA rank {config['r']} must be from 1 to max_lora_rank {max_rank}.")
    return float(config["lora_alpha"] / (math.sqrt(config["r"]) if config.get("use_rslora") else config["r"]))


def read_matrices(folder: Path) -> dict[str, dict[str, Any]]:
    """Returns the matrices A and B of each layer. vLLM finds layers by these names, and ignores target_modules."""
    if (path := folder / "adapter_model.safetensors").is_file():
        tensors = load_file(path)
    elif (path := folder / "adapter_model.bin").is_file():
        tensors = torch.load(path, map_location="cpu", weights_only=True)
    else:
        raise ValueError(f"{folder} doesn't contain tensors")
    layers: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, tensor in tensors.items():
        if found := TENSOR_NAME.fullmatch(name):
            # vLLM also accepts its own internal name for a multimodal model's text layers.
            layer = re.sub(r"^language_model\.model\.", "model.language_model.", found[1])
            layers[layer][found[2] or found[3]] = tensor
        elif not name.endswith(BASE_EMBEDDINGS):
            raise ValueError(f"{name} is unsupported LoRA weight")
    return layers


class Adapters:
    """This class is not thread-safe, so the engine loads and activates adapters on its single worker thread."""

    def __init__(self, network: Any, options: argparse.Namespace) -> None:
        self.network = network
        self.max_rank: int = options.max_lora_rank
        kinds = (torch.nn.Linear, torch.nn.Embedding)
        self.max_in_memory: int = options.max_cpu_loras or options.max_loras
        self.targets: list[str] | None = options.lora_target_modules
        self.adaptable = {name for name, layer in network.named_modules() if isinstance(layer, kinds)}
        self.by_name: dict[str, Adapter] = {}
        # A slot is an adapter's name inside PEFT. It is empty if the adapter matches no layer.
        self.in_memory: dict[Adapter, str] = {}
        self.slots_by_content: dict[tuple[float, bytes], str] = {}
        self.peft_model: Any = None
        self.active: str | None = None
        self.slots_made = 0
        self.init_static_loras(options.lora_modules)

    def init_static_loras(self, modules: list[Any]) -> None:
        """It has vLLM's name and raises vLLM's error, since the launcher looks for both in the log."""
        for module in modules:
            try:
                self.load(module.name, module.path)
            except Refusal as refusal:
                raise ValueError(str(refusal)) from None

    def bring_into_memory(self, adapter: Adapter) -> str:
        """As in vLLM, an adapter that --max-cpu-loras has pushed out is read from its path again."""
        slot = self.in_memory.pop(adapter, None)
        if slot is None:
            path = adapter.path
            folder = Path(path if Path(path).is_absolute() or Path(path).exists() else snapshot_download(path))
            scale, layers = read_scale(folder, self.max_rank), self.matching(read_matrices(folder))
            # PEFT is slow to add an adapter, so files that it has had before keep their slot.
            content = (scale, hashlib.sha256(b"".join(map(Path.read_bytes, folder.glob("adapter_model.*")))).digest())
            slot = self.slots_by_content[content] = self.slots_by_content.get(content) or self.inject(layers, scale)
        self.in_memory[adapter] = slot
        if len(self.in_memory) > self.max_in_memory:
            del self.in_memory[next(iter(self.in_memory))]
        return slot

    def load(self, name: str, path: str, replace: bool = False) -> None:
        if not name or not path:
            raise Refusal("Both 'lora_name' and 'lora_path' must be provided.", kind="InvalidUserInput")
        if name in self.by_name and not replace:
            raise Refusal(f"The lora adapter '{name}' has already been loaded.", kind="InvalidUserInput")
        try:
            adapter = Adapter(name, path)
            self.bring_into_memory(adapter)
            self.by_name[name] = adapter
        except OSError as error:
            raise Refusal(f"Loading lora {name} failed: No adapter found for {path}", 404) from error
        # The libraries raise many different exceptions for a damaged file.
        except Exception as error:
            raise Refusal(f"Call to add_lora method failed: {error}", 500) from error
        log.info("Loaded new LoRA adapter: name '%s', path '%s'", name, path)

    def unload(self, name: str) -> None:
        """As in vLLM, only the name is removed, so requests that have been taken go on."""
        if not self.by_name.pop(name, None):
            raise Refusal(f"The lora adapter '{name}' cannot be found.", 404)

    def matching(self, layers: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        """vLLM checks only the last part of a layer's name, and then silently ignores a layer that it can't find."""
        expected = {name.rpartition(".")[2] for name in self.adaptable}
        if unexpected := [name for name in layers if name.rpartition(".")[2] not in expected]:
            raise ValueError(f"expected target modules in {sorted(expected)} but received {unexpected}")
        adapted = {name for name in self.adaptable if not self.targets or name.rpartition(".")[2] in self.targets}
        return {name: matrices for name, matrices in layers.items() if name in adapted}

    def inject(self, layers: dict[str, dict[str, Any]], scale: float) -> str:
        if not layers:
            log.warning("This adapter matches no layer. Like vLLM, the stand-in serves the base model in its name.")
            return ""
        # PEFT takes seconds to import, which a server without adapters should not have to wait for.
        from peft import LoraConfig, get_peft_model

        ranks = {name: len(matrices["A"]) for name, matrices in layers.items()}
        if (highest := max(ranks.values())) > self.max_rank:
            raise ValueError(f"a layer's rank, {highest}, is greater than max_lora_rank {self.max_rank}")
        others = {name: rank for name, rank in ranks.items() if rank != highest}
        config = LoraConfig(
            r=highest,
            lora_alpha=scale * highest,
            target_modules=list(layers),
            rank_pattern=others,
            alpha_pattern={name: scale * rank for name, rank in others.items()},
        )
        self.slots_made += 1
        slot, self.active = f"adapter{self.slots_made}", None
        if self.peft_model is None:
            self.peft_model = get_peft_model(self.network, config, slot)
        else:
            self.peft_model.add_adapter(slot, config)
        for name, matrices in layers.items():
            layer = self.network.get_submodule(name)
            for side in "AB":
                embeddings = getattr(layer, f"lora_embedding_{side}")
                weight = embeddings[slot] if slot in embeddings else getattr(layer, f"lora_{side}")[slot].weight
                weight.data.copy_(matrices[side])
        return slot

    def activate(self, adapter: Adapter | None) -> None:
        slot = self.bring_into_memory(adapter) if adapter else ""
        if self.peft_model is None or slot == self.active:
            return
        self.active = slot
        if slot:
            self.peft_model.base_model.enable_adapter_layers()
            self.peft_model.set_adapter(slot)
        else:
            self.peft_model.base_model.disable_adapter_layers()
