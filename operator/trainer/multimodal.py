"""Models that also take images or sound. Rows are text, so only the text half is tuned."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors.torch import load, save_file

ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
# Of these, transformers loads the text half alone, as `model.`. vLLM builds the whole, where it has a longer name.
LOADED_AS_TEXT_HALF = ("qwen3_5", "qwen3_5_moe")
TEXT_HALF = "model.language_model."


def all_but(text_half: str) -> str:
    return rf"(?!{re.escape(text_half)}|(.*\.)?lm_head\b).*"


def other_halves(model: Any) -> str | None:
    """Returns a pattern for the names of the layers that text never reaches, if there are any."""
    if "text_config" not in model.config.sub_configs:
        return None
    return all_but(next(name for name, module in model.named_modules() if module is model.get_decoder()) + ".")


def in_other_halves(model: Any, names: list[str]) -> set[str]:
    pattern = other_halves(model)
    return {name for name in names if pattern and re.fullmatch(pattern, name)}


def freeze_other_halves(model: Any) -> None:
    weights = dict(model.named_parameters())
    for name in in_other_halves(model, list(weights)):
        weights[name].requires_grad = False


def adapts_every_half(checkpoint: Path) -> bool:
    """Earlier releases wrote such checkpoints, and their optimizer's state fits no smaller adapter."""
    config = checkpoint / ADAPTER_CONFIG
    return config.exists() and not json.loads(config.read_bytes()).get("exclude_modules")


@contextmanager
def text_settings_on_top(config: Any) -> Iterator[None]:
    """Given a tokenizer, TRL looks for these in the outer config alone, and would train on another loss."""
    text = config.get_text_config()
    lent = [n for n in ("final_logit_softcapping", "logit_scale") if hasattr(text, n) and not hasattr(config, n)]
    for name in lent:
        setattr(config, name, getattr(text, name))
    yield
    for name in lent:
        delattr(config, name)


def name_adapter_for_whole_model(folder: Path, model_type: str) -> None:
    """vLLM passes over layers that it can't find by name, and would answer as the base model does."""
    if model_type not in LOADED_AS_TEXT_HALF:
        return

    def renamed(name: str) -> str:
        return re.sub(r"^(base_model\.model\.)?model\.(?=layers\.|embed_tokens\.)", rf"\g<1>{TEXT_HALF}", name)

    weights = load((folder / ADAPTER_WEIGHTS).read_bytes())
    save_file({renamed(name): tensor for name, tensor in weights.items()}, folder / ADAPTER_WEIGHTS, {"format": "pt"})
    config = json.loads((folder / ADAPTER_CONFIG).read_bytes())
    config |= {"target_modules": sorted(map(renamed, config["target_modules"])), "exclude_modules": all_but(TEXT_HALF)}
    (folder / ADAPTER_CONFIG).write_text(json.dumps(config, indent=2))
