"""Finds the base model and reads its config, without touching its weights."""

from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
)

from trainer.report import Failure, causes, quote

NOT_A_MODEL = "has no config.json, so it is not a whole model (an adapter or GGUF, perhaps); use the model it came from"


def require(name: str) -> None:
    """Fails for good if the model is missing or closed to us. A network fault is left as it is, to be retried."""
    if Path(name).is_dir():
        if not Path(name, "config.json").is_file():
            raise Failure("ModelNotFound", f"baseModel {quote(name)} {NOT_A_MODEL}")
        return
    try:
        hf_hub_download(name, "config.json")
    except (OSError, ValueError, HfHubHTTPError) as error:
        for cause in causes(error):
            if isinstance(cause, GatedRepoError) or (
                isinstance(cause, HfHubHTTPError) and cause.response.status_code == 403
            ):
                raise Failure(
                    "ModelGated",
                    f"Hugging Face refuses access to {name}; accept its terms at https://huggingface.co/{name}, and "
                    "set the stack's hfToken to a token of that account that may read gated repositories",
                ) from error
            if isinstance(cause, RepositoryNotFoundError | HFValidationError):
                raise Failure(
                    "ModelNotFound",
                    f"baseModel {quote(name)} is neither a folder on the volume nor a model on Hugging Face; check "
                    "the name, and for a private model the stack's hfToken",
                ) from error
            if isinstance(cause, RemoteEntryNotFoundError):
                raise Failure("ModelNotFound", f"baseModel {quote(name)} {NOT_A_MODEL}") from error
        raise


def load_config(name: str) -> Any:
    # Importing this takes seconds, and require() should not wait for it.
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig

    remedy = "use another baseModel, or your own image"
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    except ValueError as error:
        raise Failure("ModelNotFound", f"transformers can't load {name}: {str(error)[:300]}; {remedy}") from error
    if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING or any("MaskedLM" in a for a in config.architectures or []):
        raise Failure("ModelNotFound", f"{name} is a {config.model_type} model, not a causal language model; {remedy}")
    if getattr(config, "quantization_config", None):
        raise Failure("ModelNotFound", f"{name} is already quantized; use the model it came from, with method qlora")
    return config
