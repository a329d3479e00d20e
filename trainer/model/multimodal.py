"""Support for models that also take images or sound. Rows are text, so only the text layers are tuned."""

import json
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors.torch import load, save_file
from transformers import AutoModelForImageTextToText
from transformers.utils import cached_file

from trainer.model.base_model import fetch, load_config

ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
# For these, transformers loads only the text layers, under `model.`. vLLM loads them under the given prefix instead.
TEXT_PREFIXES = {
    "qwen3_5": "model.language_model.",
    "qwen3_5_moe": "model.language_model.",
    "llama4": "language_model.model.",
}
# These say how images and sound are prepared. vLLM does not start a multimodal model without them.
PROCESSOR_FILES = ("processor_config.json", "preprocessor_config.json", "video_preprocessor_config.json")


def pattern_outside(text_prefix: str) -> str:
    return rf"(?!{re.escape(text_prefix)}|(.*\.)?lm_head\b).*"


def non_text_pattern(model: Any) -> str | None:
    """Returns a pattern for the names of the layers that text never reaches, if there are any."""
    if "text_config" not in model.config.sub_configs:
        return None
    return pattern_outside(next(name for name, module in model.named_modules() if module is model.get_decoder()) + ".")


def non_text_names(model: Any, names: Iterable[str]) -> set[str]:
    pattern = non_text_pattern(model)
    return {name for name in names if pattern and re.fullmatch(pattern, name)}


def freeze_non_text(model: Any) -> None:
    """Text gives the image and sound layers no gradients, and several ranks would wait for those for ever."""
    for name in non_text_names(model, dict(model.named_parameters())):
        model.get_parameter(name).requires_grad = False


@contextmanager
def expose_logit_settings(config: Any) -> Iterator[None]:
    """Copies these settings to the outer config for a while. TRL looks only there, and would compute a wrong loss."""
    text = config.get_text_config()
    copied = [n for n in ("final_logit_softcapping", "logit_scale") if hasattr(text, n) and not hasattr(config, n)]
    for name in copied:
        setattr(config, name, getattr(text, name))
    yield
    for name in copied:
        delattr(config, name)


def with_other_half(text_half: dict[str, Any], base: str) -> Any:
    """Returns the whole base model, with these weights in its text layers."""
    whole = AutoModelForImageTextToText.from_pretrained(base, dtype="auto")
    # Llama 4 gives its blocks together with its last layer.
    blocks = getattr(whole.get_decoder(), "model", whole.get_decoder())
    for prefix, part in (("model.", blocks), ("lm_head.", whole.get_output_embeddings())):
        weights = {name.removeprefix(prefix): weight for name, weight in text_half.items() if name.startswith(prefix)}
        part.load_state_dict(weights, assign=True)
    whole.tie_weights()
    return whole.to(whole.get_output_embeddings().weight.dtype)


def save_whole(model: Any, weights: dict[str, Any] | None, base: str, folder: Path) -> None:
    """Saves a tuned model with all that its base model has. `weights` stand in for those of a sharded model."""
    config = load_config(base)
    if type(model.config) is not type(config):
        # transformers loaded only the text half, as it does for Qwen3.5 and Llama 4.
        model, weights = with_other_half(weights or model.state_dict(), base), None
    model.save_pretrained(folder, state_dict=weights)
    for name in PROCESSOR_FILES if "text_config" in config.sub_configs else ():
        if fetch(base, name):
            shutil.copyfile(cached_file(base, name), folder / name)


def rename_layers(folder: Path, renamed: Callable[[str], str], exclude_modules: str | None) -> None:
    weights = load((folder / ADAPTER_WEIGHTS).read_bytes())
    save_file({renamed(name): tensor for name, tensor in weights.items()}, folder / ADAPTER_WEIGHTS, {"format": "pt"})
    config = json.loads((folder / ADAPTER_CONFIG).read_bytes())
    if isinstance(config["target_modules"], list):
        config["target_modules"] = sorted(map(renamed, config["target_modules"]))
    (folder / ADAPTER_CONFIG).write_text(json.dumps(config | {"exclude_modules": exclude_modules}, indent=2))


def name_adapter_for_whole_model(folder: Path, model_type: str) -> None:
    """Renames the adapter's layers. vLLM silently ignores names that it can't find, and would serve the base model."""
    if prefix := TEXT_PREFIXES.get(model_type):
        text_layers = re.compile(r"^(base_model\.model\.)?model\.(?=layers\.|embed_tokens\.)")
        rename_layers(folder, lambda name: text_layers.sub(rf"\g<1>{prefix}", name), pattern_outside(prefix))


def name_adapter_as_loaded(folder: Path, base: str) -> None:
    """Undoes name_adapter_for_whole_model, for a run that goes on from the adapter."""
    if prefix := TEXT_PREFIXES.get(load_config(base).model_type):
        rename_layers(folder, lambda name: name.replace(prefix, "model."), None)
