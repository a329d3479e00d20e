"""What a run leaves in its folder."""

import json
import stat
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trainer.settings import Settings

if TYPE_CHECKING:
    from trainer.curve import Points
    from trainer.dataset import Rows

LIBRARIES = ("torch", "transformers", "trl", "peft", "datasets")


def write_json(path: Path, document: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=2) + "\n")


def write_settings(settings: Settings, parameters: dict[str, Any], used: dict[str, Any]) -> None:
    versions = {name: version(name) for name in LIBRARIES}
    document = settings.document | {"parameters": parameters, "used": used, "versions": versions}
    write_json(settings.output_dir / "settings.json", document)


def finished(settings: Settings) -> dict[str, Any] | None:
    """Returns the outcome of an earlier attempt that got to the end."""
    try:
        return dict(json.loads((settings.output_dir / "result.json").read_bytes()))
    except (FileNotFoundError, ValueError):
        return None


def summary(steps: int, before: float | None, after: float | None, notes: list[str]) -> str:
    parts = [f"trained for {steps} steps"]
    if before is not None and after is not None:
        parts.append(f"held-out loss went from {before:.4f} to {after:.4f}")
        if after >= before:
            parts.append("it did not fall, so try a lower learningRate, fewer epochs or more rows")
    return "; ".join(parts + notes)


def write_curve(settings: Settings, rows: "Rows", training: "Points", held_out: "Points") -> None:
    title = f"{Path(settings.base_model).name}, {settings.method}, {settings.objective}"
    try:
        from trainer.curve import draw_curve

        draw_curve(settings.output_dir / "loss.png", title, training, held_out)
    # An image may have no Pillow, or an old one, and a picture is not worth a trained model.
    except Exception as error:
        rows.note(f"loss.png is not drawn ({type(error).__name__}: {error}); metrics.json has its points")


def write_all(settings: Settings, trainer: Any, model_type: str, rows: "Rows", resumed: int) -> dict[str, Any]:
    from trainer.multimodal import name_adapter_for_whole_model

    model_dir = settings.output_dir / "model"
    trainer.model.save_pretrained(model_dir)
    if settings.method != "full":
        name_adapter_for_whole_model(model_dir, model_type)
    trainer.processing_class.save_pretrained(model_dir)
    # safetensors makes its files private, and the LLM server is another user.
    for path in model_dir.iterdir():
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
        "output": str(model_dir.relative_to(settings.volume_dir)),
    }
    # Last, because it says that all the rest is there.
    write_json(settings.output_dir / "result.json", outcome)
    return outcome
