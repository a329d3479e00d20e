"""Loads the model and sets up TRL's trainer for the run's method and objective."""

import os
from typing import Any

import torch
from peft import LoraConfig
from transformers import AutoModelForCausalLM, BitsAndBytesConfig, PrinterCallback, set_seed
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer

from trainer import multimodal
from trainer.base_model import lacks_weights
from trainer.batches import SortedSteps
from trainer.hardware import Hardware
from trainer.memory import Plan, lora_targets
from trainer.parameters import Parameters
from trainer.report import Failure
from trainer.settings import Settings, world_size
from trainer.supervisor import EvaluationStopped
from trainer.tokens import Examples


class OurData:
    """What both trainers do differently from TRL's."""

    args: Any
    state: Any
    train_dataset: Any

    def _prepare_dataset(self, dataset: Any, *_: Any) -> Any:
        return dataset

    def _get_train_sampler(self, *_: Any) -> SortedSteps:
        rows_per_step = self.args.train_batch_size * self.args.gradient_accumulation_steps * world_size()
        lengths = list(self.train_dataset["length"])
        return SortedSteps(lengths, rows_per_step, self.args.seed, lambda: int(self.state.epoch or 0))

    def evaluate(self, *args: Any, **options: Any) -> Any:
        try:
            return super().evaluate(*args, **options)  # type: ignore[misc]
        except EvaluationStopped:
            return {}

    def create_model_card(self, **_: Any) -> None:
        """TRL writes one before each checkpoint, and imports every experiment tracker it finds to do so."""


class Supervised(OurData, SFTTrainer):
    pass


class Preference(OurData, DPOTrainer):
    pass


def model_options(method: str, hardware: Hardware) -> dict[str, Any]:
    # Weights that are trained stay in 32 bits: in 16, small updates round away to nothing.
    options = {"dtype": torch.float32 if method == "full" else hardware.dtype, "device_map": {"": hardware.device}}
    if method == "qlora":
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=hardware.dtype,
        )
    return options


def load_model(name: str, method: str, hardware: Hardware) -> Any:
    try:
        return AutoModelForCausalLM.from_pretrained(name, trust_remote_code=False, **model_options(method, hardware))
    except OSError as error:
        # transformers says this of a file that is missing, and also of one that it failed to download.
        if "file named" not in str(error):
            raise
        if lacks_weights(name):
            raise Failure("ModelNotFound", f"{name} has no weights: {error} Use a whole model") from error
        cause = error.__cause__ or "Hugging Face is busy or can't be reached"
        raise Failure("Error", f"the weights of {name} could not be downloaded ({cause}); try again") from error


def training_options(parameters: Parameters, hardware: Hardware, plan: Plan) -> dict[str, Any]:
    on_cpu = hardware.device == "cpu"
    return {
        "learning_rate": parameters.learningRate,
        "num_train_epochs": parameters.numberOfEpochs,
        "max_steps": parameters.maxSteps or -1,
        "per_device_train_batch_size": parameters.batchSize // plan.passes,
        "per_device_eval_batch_size": parameters.batchSize // plan.passes,
        "gradient_accumulation_steps": parameters.gradientAccumulationSteps * plan.passes,
        "gradient_checkpointing": plan.gradient_checkpointing,
        "lr_scheduler_type": parameters.schedule.replace("constant", "constant_with_warmup"),
        # Below 1, this is a share of the steps.
        "warmup_steps": parameters.warmupRatio,
        "weight_decay": parameters.weightDecay,
        "max_grad_norm": parameters.maxGradNorm,
        "seed": parameters.seed,
        "max_length": None,
        "bf16": hardware.precision == "bf16",
        "fp16": hardware.precision == "fp16",
        "use_cpu": on_cpu,
        "dataloader_pin_memory": not on_cpu,
        "ddp_backend": "gloo" if on_cpu and world_size() > 1 else None,
        "ddp_find_unused_parameters": False,
        # The supervisor decides when to save and evaluate, and must see every loss as it is.
        "save_strategy": "no",
        "logging_steps": 1,
        "logging_nan_inf_filter": False,
        "disable_tqdm": True,
        "report_to": "none",
    }


def build_trainer(
    settings: Settings,
    model_name: str,
    parameters: Parameters,
    hardware: Hardware,
    plan: Plan,
    tokenizer: Any,
    examples: Examples,
    adapt_every_half: bool = False,
) -> Any:
    options = training_options(parameters, hardware, plan) | {"output_dir": str(settings.output_dir / "checkpoints")}
    dpo = settings.objective == "dpo"
    if hardware.device == "cpu":
        # Among several ranks accelerate would call it cpu:0, where torch.load can't put a checkpoint.
        os.environ["ACCELERATE_TORCH_DEVICE"] = "cpu"
    # This joins the other ranks and selects this rank's GPU, so it comes before the weights.
    args = DPOConfig(beta=parameters.dpoBeta, **options) if dpo else SFTConfig(**options)
    model = load_model(model_name, settings.method, hardware)
    # Ranks would wait for these weights' gradients. One rank passes over them, and its checkpoints count them in.
    if world_size() > 1:
        multimodal.freeze_other_halves(model)
    parts = {"model": model}
    if settings.method != "full":
        parts["peft_config"] = LoraConfig(
            task_type="CAUSAL_LM",
            r=parameters.loraRank,
            lora_alpha=parameters.loraAlpha,
            lora_dropout=parameters.loraDropout,
            target_modules=lora_targets(parameters) or "all-linear",
            exclude_modules=None if adapt_every_half else multimodal.other_halves(model),
        )
    elif dpo:
        parts["ref_model"] = load_model(model_name, settings.method, hardware)
    # TRL makes the adapter's random weights before it sets the seed.
    set_seed(parameters.seed)
    parts |= {"train_dataset": examples.train, "eval_dataset": examples.held_out, "processing_class": tokenizer}
    with multimodal.text_settings_on_top(model.config):
        trainer = (Preference if dpo else Supervised)(args=args, **parts)
    trainer.remove_callback(PrinterCallback)
    # TRL casts QLoRA's adapters to bf16, which fp16's gradient scaler refuses.
    for weight in trainer.model.parameters():
        if weight.requires_grad:
            weight.data = weight.data.float()
    return trainer
