"""Sets up TRL's trainer for the run's method, objective and strategy."""

import os
from typing import Any

from peft import LoraConfig
from transformers import PrinterCallback, set_seed

from trainer import multimodal
from trainer.hardware import Hardware
from trainer.memory import BatchSplit, ModelShape
from trainer.objective import Examples
from trainer.parameters import Parameters
from trainer.settings import Settings, world_size
from trainer.supervisor import EvaluationStopped


class PreparedDataMixin:
    """Makes a TRL trainer use our examples, which are already tokenized, in the order of the objective's sampler."""

    def _prepare_dataset(self, dataset: Any, *_: Any) -> Any:
        return dataset

    def _get_train_sampler(self: Any, *_: Any) -> Any:
        rows_per_step = self.args.train_batch_size * self.args.gradient_accumulation_steps * world_size()
        lengths = list(self.train_dataset["length"])
        return self.objective.sampler(lengths, rows_per_step, self.args.seed, lambda: int(self.state.epoch or 0))

    def evaluate(self, *args: Any, **options: Any) -> Any:
        try:
            return super().evaluate(*args, **options)  # type: ignore[misc]
        except EvaluationStopped:
            return {}

    def create_model_card(self, **_: Any) -> None:
        """Does nothing. TRL would write a card before each checkpoint, and import every installed tracker to do so."""


def training_options(parameters: Parameters, hardware: Hardware, split: BatchSplit) -> dict[str, Any]:
    return {
        "learning_rate": parameters.learningRate,
        "num_train_epochs": parameters.numberOfEpochs,
        "max_steps": parameters.maxSteps or -1,
        "per_device_train_batch_size": parameters.batchSize // split.passes,
        "per_device_eval_batch_size": parameters.batchSize // split.passes,
        "gradient_accumulation_steps": parameters.gradientAccumulationSteps * split.passes,
        "gradient_checkpointing": split.gradient_checkpointing,
        "lr_scheduler_type": parameters.schedule.replace("constant", "constant_with_warmup"),
        # transformers reads a value below 1 as a fraction of all steps.
        "warmup_steps": parameters.warmupRatio,
        "weight_decay": parameters.weightDecay,
        "max_grad_norm": parameters.maxGradNorm,
        "seed": parameters.seed,
        "max_length": None,
        "bf16": hardware.precision == "bf16",
        "fp16": hardware.precision == "fp16",
        "use_cpu": hardware.device == "cpu",
        # The supervisor decides when to save and evaluate, and must see every loss as it is.
        "save_strategy": "no",
        "logging_steps": 1,
        "logging_nan_inf_filter": False,
        "disable_tqdm": True,
        "report_to": "none",
    }


def lora_config(parameters: Parameters, exclude_modules: str | None = None) -> LoraConfig:
    return LoraConfig(
        task_type="CAUSAL_LM",
        r=parameters.loraRank,
        lora_alpha=parameters.loraAlpha,
        lora_dropout=parameters.loraDropout,
        target_modules=parameters.lora_targets() or "all-linear",
        exclude_modules=exclude_modules,
    )


def build_trainer(
    settings: Settings,
    parameters: Parameters,
    hardware: Hardware,
    shape: ModelShape,
    split: BatchSplit,
    examples: Examples,
    adapt_non_text: bool = False,
) -> Any:
    objective, strategy = shape.objective, shape.strategy
    options = training_options(parameters, hardware, split) | strategy.training_options(hardware)
    if hardware.device == "cpu":
        # With several ranks, accelerate would name the device cpu:0, and torch.load can't load a checkpoint onto that.
        os.environ["ACCELERATE_TORCH_DEVICE"] = "cpu"
    # Making the config connects to the other ranks and selects this rank's GPU, so it comes before loading the model.
    trl_class, args = objective.trl_setup(parameters, options | {"output_dir": str(settings.checkpoint_dir)})
    model = strategy.load(settings.model_source(), settings.method, hardware)
    parts = {"train_dataset": examples.train, "eval_dataset": examples.held_out, "processing_class": examples.tokenizer}
    if settings.method != "full":
        parts["peft_config"] = lora_config(parameters, None if adapt_non_text else multimodal.non_text_pattern(model))
    elif objective.needs_reference_model:
        parts["ref_model"] = strategy.load(settings.model_source(), settings.method, hardware)
    # TRL sets the seed only after it has drawn the adapter's random initial weights.
    set_seed(parameters.seed)
    trainer_class = type(trl_class.__name__, (PreparedDataMixin, trl_class), {"objective": objective})
    with multimodal.expose_logit_settings(model.config):
        trainer = trainer_class(model=model, args=args, **parts)
    trainer.remove_callback(PrinterCallback)
    # TRL casts QLoRA's adapters to bf16, which fp16's gradient scaler refuses.
    for weight in trainer.model.parameters():
        if weight.requires_grad:
            weight.data = weight.data.float()
    return trainer
