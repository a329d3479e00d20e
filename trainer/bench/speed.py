"""One epoch by our trainer or by TRL's, on the same model and tokens, in 32 bits and with no gradient checkpointing."""

import logging
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from datasets import Dataset
from trl import SFTConfig, SFTTrainer

from trainer import parameters
from trainer.bench.rows import settings_for, split_rows
from trainer.data.messages import as_messages
from trainer.data.rows import Rows
from trainer.loop.start import Start
from trainer.loop.tuning import build_trainer, lora_config
from trainer.objectives.objective import NOT_LEARNT
from trainer.train import make_plan

PARAMETERS = parameters.parse({"learningRate": "2e-3", "numberOfEpochs": "1", "warmupRatio": "0"}, "lora", "sft")


def trl_options(name: str, lengths: Any) -> dict[str, Any]:
    if name == "TRL, packed":
        # A pack holds the longest row, and a step as many tokens as in the others, so that the losses compare.
        packs = round(PARAMETERS.batchSize * lengths.mean() / lengths.max())
        return {"packing": True, "max_length": int(lengths.max()), "per_device_train_batch_size": packs}
    return {"train_sampling_strategy": "group_by_length" if "grouped" in name else "random"}


def trl_trainer(model: str, rows: Rows, folder: Path, options: dict[str, Any]) -> Any:
    chats = [
        {"prompt": as_messages(row["prompt"], "user"), "completion": as_messages(row["completion"], "assistant")}
        for _, row in rows.train
    ]
    options |= {"bf16": False, "gradient_checkpointing": False, "save_strategy": "no", "disable_tqdm": True}
    args = SFTConfig(str(folder), learning_rate=PARAMETERS.learningRate, num_train_epochs=1, use_cpu=True, **options)
    weights = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    transformers.set_seed(PARAMETERS.seed)
    trainer = SFTTrainer(weights, args, train_dataset=Dataset.from_list(chats), peft_config=lora_config(PARAMETERS))
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


@torch.no_grad()
def held_out_loss(trainer: Any, examples: Any) -> float:
    """Measures every trainer's model in the same way: the loss per learnt token, one row at a time."""
    model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False).eval()
    total, count = 0.0, 0
    for example in examples:
        labels = torch.tensor(example["labels"][1:])
        logits = model(input_ids=torch.tensor([example["input_ids"]])).logits[0, :-1]
        total += float(torch.nn.functional.cross_entropy(logits, labels, reduction="sum"))
        count += int((labels != NOT_LEARNT).sum())
    return total / count


def train(name: str, model: str, row_count: int, folder: Path) -> tuple[float, float]:
    """Returns the tokens a second, padding not counted, and the held-out loss."""
    logging.disable(logging.WARNING)
    rows, settings = split_rows(row_count), settings_for(model, "lora", folder)
    plan = make_plan(settings, PARAMETERS, rows, Start(model))
    lengths = plan.examples.lengths
    if name == "ours":
        trainer = build_trainer(settings, PARAMETERS, plan)
    else:
        trainer = trl_trainer(model, rows, folder, trl_options(name, lengths))
    if sum(len(ids) for ids in trainer.train_dataset["input_ids"]) != lengths.sum():
        raise ValueError(f"{name} was given other tokens, so the figures would not compare")
    start = time.perf_counter()
    trainer.train()
    return float(lengths.sum() / (time.perf_counter() - start)), held_out_loss(trainer, plan.examples.held_out)
