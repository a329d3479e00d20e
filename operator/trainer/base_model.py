"""Finds the base model and reads its config, without touching its weights."""

from pathlib import Path
from typing import Any

from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, is_offline_mode
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
)

from trainer.report import Failure, causes, quote

NOT_A_MODEL = "has no config.json, so it is not a whole model (an adapter or GGUF, perhaps); use the model it came from"
WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")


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


def is_404(error: BaseException) -> bool:
    return any(isinstance(cause, HfHubHTTPError) and cause.response.status_code == 404 for cause in causes(error))


def fetch(name: str, file: str) -> bool:
    """Brings a model's file into the cache, and returns whether it has one. Any other trouble is raised."""
    if Path(name).is_dir():
        return Path(name, file).is_file()
    try:
        hf_hub_download(name, file)
    except OSError as error:
        if is_404(error) or is_offline_mode():
            return False
        raise
    return True


def lacks_weights(name: str) -> bool:
    """True only if that is certain, and not while the Hub is busy or down."""
    if Path(name).is_dir():
        return not any(Path(name, file).is_file() for file in WEIGHTS)
    for file in WEIGHTS:
        try:
            get_hf_file_metadata(hf_hub_url(name, file))
        except Exception as error:
            if is_404(error):
                continue
        return False
    return True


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
