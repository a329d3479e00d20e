"""What a run leaves in its folder."""

import json
import stat
from importlib.metadata import version
from pathlib import Path
from typing import Any

from trainer.multimodal import name_adapter_for_whole_model
from trainer.rows import Rows
from trainer.settings import Settings

Points = list[tuple[int, float]]
LIBRARIES = ("torch", "transformers", "trl", "peft", "datasets")


def write_json(path: Path, document: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=2) + "\n")


def write_settings(settings: Settings, parameters: dict[str, Any], used: dict[str, Any]) -> None:
    versions = {name: version(name) for name in LIBRARIES}
    document = settings.document | {"parameters": parameters, "used": used, "versions": versions}
    write_json(settings.output_dir / "settings.json", document)


def summary(steps: int, before: float | None, after: float | None, notes: list[str]) -> str:
    parts = [f"trained for {steps} steps"]
    if before is not None and after is not None:
        parts.append(f"held-out loss went from {before:.4f} to {after:.4f}")
        if after >= before:
            parts.append("it did not fall, so try a lower learningRate, fewer epochs or more rows")
    return "; ".join(parts + notes)


def write_curve(settings: Settings, rows: Rows, training: Points, held_out: Points) -> None:
    title = f"{Path(settings.base_model).name}, {settings.method}, {settings.objective}"
    try:
        from trainer.curve import draw_curve

        draw_curve(settings.output_dir / "loss.png", title, training, held_out)
    # The image may lack Pillow or have an old version, and a missing picture must not fail a finished run.
    except Exception as error:
        rows.note(f"loss.png is not drawn ({type(error).__name__}: {error}); metrics.json has its points")


def write_all(settings: Settings, trainer: Any, model_type: str, rows: Rows, resumed: int) -> dict[str, Any]:
    """Adds everything else to the model that the strategy has saved, and returns the outcome. Rank 0 calls this."""
    if settings.method != "full":
        name_adapter_for_whole_model(settings.model_dir, model_type)
    trainer.processing_class.save_pretrained(settings.model_dir)
    # safetensors makes its files readable by their owner only, and the LLM server runs as another user.
    for path in settings.model_dir.iterdir():
        path.chmod(path.stat().st_mode | stat.S_IRGRP | stat.S_IROTH)

    steps, history = trainer.state.global_step, trainer.state.log_history
    training = [(entry["step"], entry["loss"]) for entry in history if "loss" in entry]
    held_out = [(entry["step"], entry["eval_loss"]) for entry in history if "eval_loss" in entry]
    before, after = (held_out[0][1], held_out[-1][1]) if held_out else (None, None)
    write_curve(settings, rows, training, held_out)
    metrics = {
        "heldOutLossBefore": before,
        "heldOutLossAfter": after,
        "steps": steps,
        "resumedFromStep": resumed,
        "trainingRows": len(rows.train),
        "heldOutRows": len(rows.held_out),
        "notes": rows.notes,
        "heldOutLoss": held_out,
        "trainingLoss": training,
    }
    write_json(settings.output_dir / "metrics.json", metrics)

    outcome = {
        "reason": "Succeeded",
        "message": summary(steps, before, after, rows.notes),
        "step": steps,
        "totalSteps": steps,
        "loss": round(training[-1][1], 4),
        "output": str(settings.model_dir.relative_to(settings.volume_dir)),
    }
    # This file is written last, because a later attempt takes it as proof that the run has finished.
    write_json(settings.output_dir / "result.json", outcome)
    return outcome
