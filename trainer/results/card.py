"""A result's model card, which goes with it wherever it is copied or uploaded."""

import json
from pathlib import Path
from typing import Any

from huggingface_hub import ModelCardData

from trainer.settings import Settings


def write(folder: Path, settings: Settings, base: str, metrics: dict[str, Any]) -> None:
    is_adapter = (folder / "adapter_config.json").exists()
    # The Hub refuses a card whose base_model is not one of its ids.
    hub_base = None if settings.on_volume(base) or base.startswith("/") else base
    header = ModelCardData(base_model=hub_base, library_name="peft" if is_adapter else "transformers", tags=["trl"])
    facts = {
        "run": settings.name,
        "baseModel": base,
        "startFrom": settings.start_from or None,
        "dataSetName": settings.dataset_name,
        "method": settings.method,
        "objective": settings.objective,
        "parameters": settings.parameters,
    }
    figures = {name: value for name, value in metrics.items() if name == "notes" or not isinstance(value, list)}

    # In JSON, whatever a user typed stays on one line and can't be read as Markdown.
    def block(values: dict[str, Any]) -> str:
        given = {name: value for name, value in values.items() if value is not None}
        return f"```json\n{json.dumps(given, indent=2, ensure_ascii=False)}\n```"

    title = "A LoRA adapter" if is_adapter else "A tuned model"
    sections = [f"---\n{header.to_yaml()}\n---", f"# {title}", block(facts), "## Figures", block(figures)]
    (folder / "README.md").write_text("\n\n".join(sections) + "\n", encoding="utf-8")
