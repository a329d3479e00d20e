"""A run with startFrom and no dataset trains nothing. Its result is an adapter that is already on the volume."""

from typing import Any

from trainer.loop.start import ADAPTER_CONFIG, base_of, copy_weights, find_weights
from trainer.report import Failure, quote
from trainer.settings import Settings


def adopt(settings: Settings) -> dict[str, Any]:
    source = find_weights(settings)
    if not (source / ADAPTER_CONFIG).exists():
        raise Failure(
            "ModelNotFound",
            f"startFrom {quote(settings.start_from)} is a whole model, and no adapter; "
            "serve it as models.NAME.model, or give a dataSetName to tune it",
        )
    base = base_of(source, settings)
    # A checkpoint may be in shards, and its run deletes it if it goes on.
    if source.name.startswith("checkpoint-"):
        from trainer.model.base_model import load_config
        from trainer.model.multimodal import name_adapter_for_whole_model

        copy_weights(source, settings.model_dir, settings)
        name_adapter_for_whole_model(settings.model_dir, load_config(base).model_type)
        source = settings.model_dir
    output = str(source.relative_to(settings.volume_dir))
    return {
        "reason": "Succeeded",
        "message": f"trained nothing, since there is no dataSetName; the adapter is in {output}",
        "output": output,
        "baseModel": settings.as_base_model(base),
    }
