"""Reads what kind of model vLLM is about to load. The preview can't, for a folder or a gated model."""

import json
import re
from argparse import Namespace
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

POOLING_ARCHITECTURE = re.compile(r"Classification|MaskedLM|bert", re.IGNORECASE)
EXPERT_COUNTS = ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts")


@dataclass(frozen=True)
class ServedModel:
    name: str
    # The rest stays empty if the model's files can't be read.
    config: dict[str, Any] = field(default_factory=dict)
    chat_template: str = ""
    tokenizer_config: str = ""
    has_tekken: bool = False  # Mistral's own tokenizer, which needs no chat template
    is_pooling: bool = False  # It embeds or ranks, and writes no text.

    @property
    def type(self) -> str:
        return str(self.config.get("model_type", ""))

    def size(self, key: str) -> int:
        value = (self.config.get("text_config") or self.config).get(key)
        return value if isinstance(value, int) else 0

    @property
    def has_experts(self) -> bool:
        return any(self.size(key) > 1 for key in EXPERT_COUNTS)


def read_file(model: str, revision: str | None, name: str) -> str:
    """Returns no text if the model has no such file."""
    if Path(model).is_absolute():
        path = Path(model, name)
        return path.read_text("utf-8") if path.exists() else ""
    # vLLM's image has this library, and vLLM finds the files in the same cache afterwards.
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    try:
        return Path(hf_hub_download(model, name, revision=revision)).read_text("utf-8")
    except EntryNotFoundError as error:
        # The Hub can't be reached, and the cache lacks the file. Without a config, that is so of every file.
        if isinstance(error, LocalEntryNotFoundError) and name == "config.json":
            raise
        return ""


def read_model(given: Namespace) -> ServedModel:
    def of_model(name: str) -> str:
        return read_file(given.model, given.revision, name)

    def of_tokenizer(name: str) -> str:
        return read_file(given.tokenizer, None, name) if given.tokenizer else of_model(name)

    try:
        config = json.loads(of_model("config.json") or "{}")
        tokenizer_config = of_tokenizer("tokenizer_config.json")
        template = given.chat_template or of_tokenizer("chat_template.jinja")
        if not template:
            # It may be a list of several templates, whose text is then searched together.
            template = str(json.loads(tokenizer_config or "{}").get("chat_template") or "")
        elif "{" not in template and Path(template).is_file():
            template = Path(template).read_text("utf-8")
        has_tekken = "stral" in config.get("model_type", "mistral") and bool(of_tokenizer("tekken.json"))
        is_pooling = POOLING_ARCHITECTURE.search(str(config.get("architectures"))) or of_model("modules.json")
        is_pooling = given.runner == "pooling" or (given.runner != "generate" and is_pooling)
        return ServedModel(given.model, config, template, tokenizer_config, has_tekken, bool(is_pooling))
    # No error here is fatal, because vLLM itself will report a model that can't be served.
    except Exception as error:
        print(f"No parser is chosen for {given.model}, since its files can't be read: {error}", flush=True)
        return ServedModel(given.model)
