"""Sets up TRL's trainer for the run's method, objective and strategy."""

import os
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from peft import LoraConfig, PeftModel
from transformers import PrinterCallback, set_seed

from trainer.checkpoints import Checkpoints
from trainer.loop.start import Start
from trainer.model import kernels, multimodal
from trainer.model.encoder import Encoder
from trainer.model.hardware import Hardware
from trainer.model.lora_layers import adapted_layers
from trainer.objectives.examples import Examples
from trainer.objectives.objective import objective_named
from trainer.parameters import Parameters
from trainer.settings import Settings, world_size
from trainer.strategies.memory import BatchSplit
from trainer.strategies.strategy import Strategy


class Plan(NamedTuple):
    """What has been worked out for a run before its model is loaded."""

    start: Start
    encoder: Encoder
    examples: Examples
    hardware: Hardware
    strategy: Strategy
    split: BatchSplit


def training_options(parameters: Parameters, hardware: Hardware, batch: int, split: BatchSplit) -> dict[str, Any]:
    return {
        "learning_rate": parameters.learningRate,
        "num_train_epochs": parameters.numberOfEpochs,
        "max_steps": parameters.maxSteps or -1,
        "per_device_train_batch_size": batch // split.passes,
        "per_device_eval_batch_size": batch // split.passes,
        "gradient_accumulation_steps": parameters.gradientAccumulationSteps * split.passes,
        "gradient_checkpointing": split.gradient_checkpointing,
        "lr_scheduler_type": parameters.schedule.replace("constant", "constant_with_warmup"),
        # transformers reads a value below 1 as a fraction of all steps.
        "warmup_steps": parameters.warmupRatio,
        "weight_decay": parameters.weightDecay,
        "max_grad_norm": parameters.maxGradNorm,
        "seed": parameters.seed,
        "max_length": None,
        # TRL would add a loss that balances a mixture's experts. It depends on how the batch is split into passes, and
        # would count in the held-out loss.
        "router_aux_loss_coef": 0.0,
        "bf16": hardware.precision == "bf16",
        "fp16": hardware.precision == "fp16",
        "use_cpu": hardware.device == "cpu",
        "ddp_backend": "gloo" if hardware.device == "cpu" and world_size() > 1 else None,
        "ddp_find_unused_parameters": False,
        # The supervisor decides when to save and evaluate, and must see every loss as it is.
        "save_strategy": "no",
        "logging_steps": 1,
        "logging_nan_inf_filter": False,
        "disable_tqdm": True,
        "report_to": "none",
    }


def lora_config(
    parameters: Parameters, layers: list[str] | None = None, exclude_modules: str | None = None
) -> LoraConfig:
    return LoraConfig(
        task_type="CAUSAL_LM",
        r=parameters.loraRank,
        lora_alpha=parameters.loraAlpha,
        lora_dropout=parameters.loraDropout,
        target_modules=parameters.lora_targets() or layers or "all-linear",
        exclude_modules=exclude_modules,
    )


def adapter_config(settings: Settings, parameters: Parameters, model: Any) -> LoraConfig:
    """A run keeps the layers that it began with, even if an earlier release chose them."""
    checkpoints = Checkpoints(settings.checkpoint_dir, "")
    if steps := checkpoints.complete_steps():
        return replace(LoraConfig.from_pretrained(checkpoints.path(steps[-1])), inference_mode=False)
    return lora_config(parameters, adapted_layers(model, parameters), multimodal.non_text_pattern(model))


def load_model(settings: Settings, plan: Plan) -> Any:
    model = plan.strategy.load(plan.start.base, settings.method, plan.hardware)
    kernels.choose(model, plan.hardware)
    return model


def build_trainer(settings: Settings, parameters: Parameters, plan: Plan) -> Any:
    objective, (start, encoder, examples, hardware, strategy, split) = objective_named(settings.objective), plan
    options = training_options(parameters, hardware, objective.examples_per_batch(parameters), split)
    if hardware.device == "cpu":
        # With several ranks, accelerate would name the device cpu:0, and torch.load can't load a checkpoint onto that.
        os.environ["ACCELERATE_TORCH_DEVICE"] = "cpu"
    # Making the config connects to the other ranks and selects this rank's GPU, so it comes before loading the model.
    options["output_dir"] = str(settings.checkpoint_dir)
    trl_class, args = objective.trl_setup(settings, parameters, options)
    model = load_model(settings, plan)
    parts = {"train_dataset": examples.train, "eval_dataset": examples.held_out, "processing_class": encoder.tokenizer}
    if start.adapter:
        model = PeftModel.from_pretrained(model, start.adapter, is_trainable=True, torch_device="cpu")
        model.peft_config["default"].base_model_name_or_path = start.base
        # TRL adds a frozen copy of the adapter as the reference. If that were saved too, transformers would resume
        # from the copy alone, and lose what has been learnt.
        model.save_pretrained = partial(model.save_pretrained, selected_adapters=["default"])
    elif settings.method != "full":
        parts["peft_config"] = adapter_config(settings, parameters, model)
    elif objective.needs_reference_model:
        parts["ref_model"] = load_model(settings, plan)
    # TRL sets the seed only after it has drawn the adapter's random initial weights.
    set_seed(parameters.seed)
    with multimodal.expose_logit_settings(model.config):
        trainer = strategy.make_trainer(trl_class, hardware)(model=model, args=args, **parts)
    trainer.lengths, trainer.encoder = examples.lengths, encoder
    trainer.remove_callback(PrinterCallback)
    # TRL casts QLoRA's adapters to bf16, which fp16's gradient scaler refuses.
    for weight in trainer.model.parameters():
        if weight.requires_grad and weight.dtype != torch.float32:
            weight.data = weight.data.float()
    return trainer
