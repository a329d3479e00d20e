"""A run's parameters: strings in, checked values out. Fields carry the names that users write."""

import difflib
import math
from dataclasses import dataclass, field, fields
from typing import Any

from trainer.report import Failure, quote, say

LEARNING_RATES = {("sft", "full"): 2e-5, ("sft", "lora"): 2e-4, ("dpo", "full"): 5e-7, ("dpo", "lora"): 5e-6}

# What other tools call them, where spelling alone would not lead to ours.
OTHER_NAMES = {
    "lr": "learningRate",
    "epochs": "numberOfEpochs",
    "numtrainepochs": "numberOfEpochs",
    "r": "loraRank",
    "rank": "loraRank",
    "alpha": "loraAlpha",
    "beta": "dpoBeta",
    "targetmodules": "loraTargets",
    "savesteps": "checkpointSteps",
    "lrschedulertype": "schedule",
}


def number(default: float, low: float, high: float) -> Any:
    return field(default=default, metadata={"range": (low, high)})


def choice(*choices: str) -> Any:
    return field(default=choices[0], metadata={"choices": choices})


@dataclass(frozen=True)
class Parameters:
    learningRate: float = number(0, 1e-9, 1)
    numberOfEpochs: float = number(3, 0.001, 1000)
    maxSteps: int = number(0, 0, 10_000_000)
    batchSize: int = number(8, 1, 4096)
    gradientAccumulationSteps: int = number(1, 1, 4096)
    schedule: str = choice("linear", "cosine", "constant")
    warmupRatio: float = number(0.05, 0, 0.9)
    weightDecay: float = number(0, 0, 1)
    maxGradNorm: float = number(1, 0, 1000)
    seed: int = number(42, 0, 4_294_967_295)
    loraRank: int = number(16, 1, 512)
    loraAlpha: int = number(0, 1, 4096)
    loraDropout: float = number(0, 0, 0.9)
    loraTargets: str = "all-linear"
    dpoBeta: float = number(0.1, 0.001, 10)
    maxLength: int = number(2048, 2, 1_048_576)
    longRows: str = choice("refuse", "cut", "drop")
    chatTemplate: str = choice("auto", "false")
    datasetFormat: str = choice("auto", "text", "prompt", "messages", "instruction", "preference")
    datasetConfig: str = ""
    datasetSplit: str = "train"
    maxRows: int = number(0, 0, 100_000_000)
    heldOutFraction: float = number(0.1, 0, 0.5)
    checkpointSteps: int = number(0, 0, 10_000_000)
    checkpointSeconds: int = number(300, 1, 86_400)
    gradientCheckpointing: str = choice("auto", "true", "false")


FIELDS = {item.name: item for item in fields(Parameters)}


def nearest_name(name: str) -> str:
    names = {known.lower(): known for known in FIELDS} | OTHER_NAMES
    typed = "".join(filter(str.isalnum, name.lower()))
    if close := difflib.get_close_matches(typed, names, n=1, cutoff=0.55):
        return f"did you mean {names[close[0]]}?"
    return f"there are {', '.join(FIELDS)}"


def convert(name: str, text: str) -> float | str:
    if name not in FIELDS:
        raise ValueError(f"{quote(name)} is not a parameter; {nearest_name(name)}")
    item, text = FIELDS[name], text.strip()
    if choices := item.metadata.get("choices"):
        if text.lower() not in choices:
            raise ValueError(f"{name}: {quote(text)} is not one of {', '.join(choices)}")
        return text.lower()
    if item.type is str:
        return text or str(item.default)
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    low, high = item.metadata["range"]
    if not low <= value <= high or (item.type is int and not value.is_integer()):
        kind = "a whole number" if item.type is int else "a number"
        hint = "; write it with no comma, as in 1000 or 0.01" if "," in text else ""
        raise ValueError(f"{name}: {quote(text)} is not {kind} from {low} to {high}{hint}")
    return int(value) if item.type is int else value


def parse(given: dict[str, str], method: str, objective: str) -> Parameters:
    values: dict[str, Any] = {}
    problems = []
    for name, text in given.items():
        try:
            values[name] = convert(name, text)
        except ValueError as error:
            problems.append(str(error))
    if problems:
        raise Failure("BadParameter", "\n".join(problems))
    for name in values:
        if (name.startswith("lora") and method == "full") or (name.startswith("dpo") and objective != "dpo"):
            say(f"note: {name} has no effect with method {method} and objective {objective}")
    values.setdefault("learningRate", LEARNING_RATES[objective, "full" if method == "full" else "lora"])
    values.setdefault("loraAlpha", values.get("loraRank", Parameters.loraRank))
    return Parameters(**values)
