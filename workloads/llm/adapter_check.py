"""Checks that vLLM can serve an adapter, and that it would then answer as the adapter was tuned to."""

import contextlib
import json
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from served_model import ServedModel

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
# vLLM exits on some of these features. It ignores the others, and would answer with weights that were never trained.
UNSERVED_FEATURES = (
    "use_dora",
    "modules_to_save",
    "lora_bias",
    "trainable_token_indices",
    "rank_pattern",
    "alpha_pattern",
    "layer_replication",
    "alora_invocation_tokens",
)
# These ways to initialize an adapter also change the base model's weights, which vLLM would not know about.
BASE_CHANGING_INITS = ("pissa", "olora", "corda", "loftq")
SERVED_TENSOR = re.compile(r".*\.(lora_[AB]\.weight|lora_embedding_[AB]|(embed_tokens|lm_head)\.base_layer\.weight)")
# For these multimodal models, transformers can load the text layers alone. vLLM expects them under a longer prefix.
TEXT_LAYERS = {
    "qwen3_5": "model.language_model.",
    "qwen3_5_moe": "model.language_model.",
    "llama4": "language_model.model.",
}
MAX_MESSAGE_LENGTH = 400


class Refusal(Exception):
    """A fault in an adapter's files, which another try will not mend until the files change."""


@dataclass(frozen=True)
class Adapter:
    folder: Path
    rank: int
    size: int
    layers: frozenset[str]  # the last part of each layer's name, such as q_proj


def describe(error: BaseException) -> str:
    """Returns one short line. Errors quote teams' files, which may hold any text at any length."""
    text = " ".join((str(error) or repr(error))[: 10 * MAX_MESSAGE_LENGTH].split())
    return text.encode(errors="backslashreplace").decode()[:MAX_MESSAGE_LENGTH]


def tensor_names(path: Path) -> list[str]:
    """The library checks that the file is whole, and reads no tensor."""
    # An image of the user's own needs the library only if it is given adapters.
    from safetensors import SafetensorError, safe_open

    with contextlib.suppress(SafetensorError), safe_open(path, "numpy") as file:
        if names := file.keys():
            return list(names)
    raise ValueError(f"{path.name} is cut short or damaged; copy it again")


def read_config(folder: Path) -> dict[str, Any]:
    try:
        config: dict[str, Any] = json.loads((folder / CONFIG).read_text("utf-8"))
    except ValueError as error:
        raise ValueError(f"{CONFIG} is not JSON ({error}); copy it again") from None
    if config["peft_type"] != "LORA" or not {"r", "lora_alpha", "target_modules"} <= config.keys():
        raise ValueError("it is not a LoRA adapter")
    unserved = [feature for feature in UNSERVED_FEATURES if config.get(feature)]
    if config.get("bias", "none") != "none":
        unserved.append("bias")
    if str(config.get("init_lora_weights")).lower().startswith(BASE_CHANGING_INITS):
        unserved.append("init_lora_weights")
    if unserved:
        feature = f"{unserved[0]}={config[unserved[0]]}"
        raise ValueError(f"it has {feature}, which vLLM can't serve; merge it into its model, and use llm.model")
    return config


def use_served_names(folder: Path, names: list[str], model: ServedModel) -> None:
    """Renames the layers of an adapter that was tuned on a multimodal model's text layers alone.

    Otherwise vLLM would find none of its layers, and answer with the base model and no error.
    """
    text_only = re.compile(r"^(base_model\.model\.)?model\.(?=layers\.|embed_tokens\.)")
    if not any(map(text_only.match, names)) or not (prefix := TEXT_LAYERS.get(model.type)):
        return
    # Only the table of names is rewritten, since the library would hold the whole file in memory twice.
    with (folder / WEIGHTS).open("rb") as old, (folder / "renamed").open("wb") as new:
        header = json.loads(old.read(int.from_bytes(old.read(8), "little")))
        table = json.dumps({text_only.sub(rf"\g<1>{prefix}", name): entry for name, entry in header.items()}).encode()
        # The tensors must start at a multiple of 8 bytes.
        table += b" " * (-len(table) % 8)
        new.write(len(table).to_bytes(8, "little") + table)
        shutil.copyfileobj(old, new)
    (folder / "renamed").replace(folder / WEIGHTS)


def check_base(config: dict[str, Any], model: ServedModel) -> None:
    base = config.get("base_model_name_or_path") or model.name
    if os.path.normpath(base).lower() != os.path.normpath(model.name).lower():
        raise ValueError(
            f"it was tuned from {base[:100]}, but the served model is {model.name}. If they are the same model, "
            f"set base_model_name_or_path in its {CONFIG} to the served one"
        )


def check_files(folder: Path, model: ServedModel, max_rank: int) -> Adapter:
    config = read_config(folder)
    check_base(config, model)
    rank = int(config["r"])
    if not 1 <= rank <= max_rank:
        raise ValueError(f"its rank is {rank}, and --max-lora-rank allows 1 to {max_rank}")
    names = tensor_names(folder / WEIGHTS)
    if others := [name for name in names if len(name) > 500 or not SERVED_TENSOR.fullmatch(name)]:
        raise ValueError(f"it holds {others[0][:100]}, and vLLM takes only LoRA's own two matrices")
    use_served_names(folder, names, model)
    layers = frozenset(name.partition(".lora_")[0].rpartition(".")[2] for name in names if ".lora_" in name)
    return Adapter(folder, rank, (folder / WEIGHTS).stat().st_size, layers)


def check(folder: Path, model: ServedModel, max_rank: int) -> Adapter:
    """Takes the pod's own copy of an adapter, whose layers it may rename. Any fault in the files raises a Refusal."""
    try:
        return check_files(folder, model, max_rank)
    except ValueError as error:
        raise Refusal(error) from None
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise Refusal(f"its files are not PEFT's ({error!r})") from None
