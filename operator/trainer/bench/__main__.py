"""Compares our tokens a second on CPU with TRL's, on the same model, rows and settings. It is not shipped to pods."""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from datasets import Dataset
from trl import SFTConfig, SFTTrainer

from trainer import hardware, memory, parameters, sft
from trainer.encoder import Encoder
from trainer.objective import Examples
from trainer.rows import LocatedRow, Rows, as_messages
from trainer.settings import Settings
from trainer.tests.tiny_model import SAMPLE_DATASET, make_tiny_model
from trainer.tuning import build_trainer, lora_config

TICKETS_IN_A_ROW = (1, 1, 1, 2, 2, 3, 4, 6)
PARAMETERS = parameters.parse({"learningRate": "2e-3", "numberOfEpochs": "1", "warmupRatio": "0"}, "lora", "sft")
TARGET, LOSS_TOLERANCE = 1.2, 0.05


def mixed_rows(tickets: list[dict[str, str]], count: int) -> list[LocatedRow]:
    generator = random.Random(0)
    groups = (generator.sample(tickets, TICKETS_IN_A_ROW[row % len(TICKETS_IN_A_ROW)]) for row in range(count))
    return [("", {name: "\n".join(ticket[name] for ticket in group) for name in group[0]}) for group in groups]


def trl_trainer(model: str, rows: Rows, folder: str, **options: Any) -> Any:
    chats = [
        {"prompt": as_messages(row["prompt"], "user"), "completion": as_messages(row["completion"], "assistant")}
        for _, row in rows.train
    ]
    args = SFTConfig(folder, learning_rate=PARAMETERS.learningRate, num_train_epochs=1, use_cpu=True, **options)
    # Neither side is timed on saving or printing.
    args.save_strategy, args.disable_tqdm = "no", True
    weights = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    transformers.set_seed(PARAMETERS.seed)
    trainer = SFTTrainer(weights, args, train_dataset=Dataset.from_list(chats), peft_config=lora_config(PARAMETERS))
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


def our_trainer(model: str, config: Any, examples: Examples, folder: str) -> Any:
    paths = {"volumeDir": folder, "outputDir": folder, "terminationLog": f"{folder}/log", "dataSetName": ""}
    settings = Settings({"baseModel": model, "method": "lora", "objective": "sft", "gpus": 0} | paths)
    shape, device = memory.ModelShape(config, settings, PARAMETERS, examples.lengths()), hardware.detect(settings)
    return build_trainer(settings, PARAMETERS, device, shape, memory.choose_split(shape, PARAMETERS, device), examples)


@torch.no_grad()
def held_out_loss(trainer: Any, examples: Any) -> float:
    """Measures every trainer's model in the same way: the loss per learnt token, in 32 bits, one row at a time."""
    model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False).eval()
    total, count = 0.0, 0
    for example in examples:
        labels = torch.tensor(example["labels"][1:])
        logits = model(input_ids=torch.tensor([example["input_ids"]])).logits[0, :-1]
        total += float(torch.nn.functional.cross_entropy(logits, labels, reduction="sum"))
        count += int((labels != sft.NOT_LEARNT).sum())
    return total / count


def compare(model: str, row_count: int, folder: str) -> None:
    tickets = [json.loads(line) for line in SAMPLE_DATASET.read_text().splitlines()]
    rows = Rows(train=mixed_rows(tickets[16:], row_count), held_out=mixed_rows(tickets[:16], max(row_count // 8, 8)))
    encoder = Encoder(model, PARAMETERS)
    examples = sft.SFT().encode_rows(rows, encoder)
    lengths = list(examples.train["length"])
    print(f"{len(lengths)} rows of {min(lengths)} to {max(lengths)} tokens, {sum(lengths)} in all, padding not counted")

    def measure(name: str, trainer: Any) -> tuple[float, float]:
        if sum(len(ids) for ids in trainer.train_dataset["input_ids"]) != sum(lengths):
            raise SystemExit(f"{name} was given other tokens, so the figures would not compare")
        start = time.perf_counter()
        trainer.train()
        speed = sum(lengths) / (time.perf_counter() - start)
        loss = held_out_loss(trainer, examples.held_out)
        print(f"{name:42}{speed:8.1f} tokens/s   held-out loss {loss:.3f}", flush=True)
        return speed, loss

    # Ours goes first, so any cost of warming up counts against it.
    trainer = our_trainer(model, encoder.config, examples, folder)
    print(f"held-out loss before training {held_out_loss(trainer, examples.held_out):.3f}")
    speed, loss = measure("ours", trainer)
    tuned = trl_trainer(model, rows, folder, bf16=False, gradient_checkpointing=False)
    tuned_speed, _ = measure("TRL without bf16 and gradient checkpoints", tuned)
    base_speed, base_loss = measure("TRL's defaults (baseline)", trl_trainer(model, rows, folder))

    met = speed / base_speed >= TARGET and loss <= base_loss * (1 + LOSS_TOLERANCE)
    print(
        f"ratio {speed / base_speed:.2f}x at {loss / base_loss:.3f} of the baseline's loss; "
        f"target {TARGET}x with loss at most {LOSS_TOLERANCE:.0%} higher: {'met' if met else 'MISSED'}"
    )
    print(f"of which {speed / tuned_speed:.2f}x is less padding, and {tuned_speed / base_speed:.2f}x the two defaults")
    if not met:
        raise SystemExit(1)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m trainer.bench", description=__doc__)
    # In a few minutes of CPU, a pretrained model takes too few steps for the losses to say anything.
    parser.add_argument("--model", help="a model with a chat template; default: a small Qwen3 with random weights")
    parser.add_argument("--rows", type=int, default=256)
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    name = args.model or "a Qwen3 of 3 million random weights"
    print(f"{name}, LoRA, batches of {PARAMETERS.batchSize}, {torch.get_num_threads()} CPU thread(s)")
    with tempfile.TemporaryDirectory() as folder:
        compare(args.model or str(make_tiny_model(Path(folder, "model"), scale=4)), args.rows, folder)


if __name__ == "__main__":
    main()
