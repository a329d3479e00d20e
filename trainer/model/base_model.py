"""Finds and loads the base model, and tells a model that is missing from a download that is worth a retry."""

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
    """Ends the run if the model is missing or gated. Network errors pass through, so that the run is retried."""
    if Path(name).is_dir():
        if not Path(name, "config.json").is_file():
            raise Failure("ModelNotFound", f"baseModel {quote(name)} {NOT_A_MODEL}")
        return
    try:
        hf_hub_download(name, "config.json")
    except (OSError, ValueError, HfHubHTTPError) as error:
        for cause in causes(error):
            if isinstance(cause, GatedRepoError) or has_status(cause, 403):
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


def has_status(error: BaseException, status: int) -> bool:
    return any(isinstance(cause, HfHubHTTPError) and cause.response.status_code == status for cause in causes(error))


def fetch(name: str, file: str) -> bool:
    """Downloads one of a model's files into the cache. Returns False if the model has no such file."""
    if Path(name).is_dir():
        return Path(name, file).is_file()
    try:
        hf_hub_download(name, file)
    except OSError as error:
        if has_status(error, 404) or is_offline_mode():
            return False
        raise
    return True


def is_missing(name: str, file: str) -> bool:
    """Returns True only if the model is known to lack the file, and so False while the Hub is down."""
    if Path(name).is_dir():
        return not Path(name, file).is_file()
    try:
        get_hf_file_metadata(hf_hub_url(name, file))
    except Exception as error:
        return has_status(error, 404)
    return False


def load_config(name: str) -> Any:
    # transformers takes seconds to import, and require() should not have to wait for that.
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


def empty_model(config: Any) -> Any:
    """Builds a model from its config alone. On PyTorch's meta device, its weights have shapes and take no memory."""
    import torch
    from transformers import AutoModelForCausalLM

    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(config)


def load_weights(name: str, **options: Any) -> Any:
    from transformers import AutoModelForCausalLM

    try:
        model = AutoModelForCausalLM.from_pretrained(name, trust_remote_code=False, **options)
    except OSError as error:
        # transformers reports "no file named ..." both for a missing file and for one that it failed to download.
        if "file named" not in str(error):
            raise
        if all(is_missing(name, file) for file in WEIGHTS):
            raise Failure("ModelNotFound", f"{name} has no weights: {error} Use a whole model") from error
        cause = error.__cause__ or "Hugging Face is busy or can't be reached"
        raise Failure("Error", f"the weights of {name} could not be downloaded ({cause}); try again") from error
    # The text halves of Llama 4 and Llama 3.2 Vision give a wrong name for their blocks, which is how TRL finds them.
    if model.base_model is model and hasattr(model, "model"):
        model.base_model_prefix = "model"
    # On a CPU with AVX-512 BF16, bitsandbytes repacks a 4-bit layer at its first evaluation, for a kernel that is meant
    # for inference. Training would go on with that kernel, which has no gradient.
    for layer in model.modules():
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            layer.support_avx512bf16_for_cpu = False
    return model
