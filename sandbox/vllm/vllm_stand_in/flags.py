"""Reads the arguments of `vllm serve` as vLLM does. list_flags.py made flags.json from vLLM's source."""

import argparse
import json
import logging
import operator
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)

# The flags that the stand-in acts on or checks, with vLLM's defaults.
DEFAULTS: dict[str, Any] = {
    "api_key": None,
    "api_server_count": None,
    "chat_template": None,
    "data_parallel_size": 1,
    "default_chat_template_kwargs": None,
    "dtype": "auto",
    "enable_auto_tool_choice": False,
    "enable_lora": False,
    "generation_config": "auto",
    "host": None,
    "lora_modules": None,
    "lora_target_modules": None,
    "max_cpu_loras": None,
    "max_lora_rank": 16,
    "max_loras": 1,
    "max_model_len": None,
    "max_num_seqs": 256,
    "middleware": None,
    "model": "Qwen/Qwen3-0.6B",
    "override_generation_config": {},
    "pipeline_parallel_size": 1,
    "port": 8000,
    "prefill_context_parallel_size": 1,
    "reasoning_parser": None,
    "revision": None,
    "served_model_name": None,
    "shutdown_timeout": 0,
    "tensor_parallel_size": 1,
    "tokenizer": None,
    "tool_call_parser": None,
}
NEEDS = {"enable_auto_tool_choice": "tool_call_parser", "enable_log_outputs": "enable_log_requests"}
BOUNDS = {"gt": (operator.gt, ">"), "ge": (operator.ge, ">="), "lt": (operator.lt, "<"), "le": (operator.le, "<=")}


@dataclass
class LoraModule:
    name: str
    path: str
    base_model_name: str | None = None
    is_3d_lora_weight: bool = False


def size(text: str) -> int:
    """1k is 1000, and 1K is 1024."""
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?)([kmgtKMGT])", text.strip())):
        return int(text)
    number, power = found[1], "kmgt".index(found[2].lower()) + 1
    return int(float(number) * 1000**power if found[2].islower() else int(number) * 1024**power)


def length(text: str) -> int | None:
    """Reads --max-model-len. None means the longest that the model allows."""
    if text.strip().lower() in ("auto", "-1"):
        return None
    if size(text) < 1:
        raise ValueError("it must be 1 or more, or auto")
    return size(text)


TYPES: dict[str, Callable[[str], Any]] = {
    "str": str,
    "int": int,
    "float": float,
    "json": json.loads,
    "size": size,
    "length": length,
}


def convert(flag: dict[str, Any], text: str) -> Any:
    if flag.get("nullable") and text in ("", "None"):
        return None
    try:
        value = TYPES[flag["type"]](text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a valid {flag['type']} ({error})") from None
    if value not in flag.get("choices", [value]):
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(map(str, flag['choices']))}")
    if value and value not in flag.get("registered", [value]):
        raise argparse.ArgumentTypeError(f"no parser is called {text!r}, and the stand-in loads no plugin")
    for bound, (holds, sign) in BOUNDS.items():
        if bound in flag and not holds(value, flag[bound]):
            raise argparse.ArgumentTypeError(f"{text} must be {sign} {flag[bound]}")
    return value


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("vllm", "vllm serve MODEL [FLAGS...]", argument_default=argparse.SUPPRESS)
    parser.add_argument("model_tag", nargs="?", default=None)
    for names, flag in json.loads(Path(__file__).with_name("flags.json").read_bytes()).items():
        if flag["type"] in ("switch", "on"):
            action = argparse.BooleanOptionalAction if flag["type"] == "switch" else "store_true"
            parser.add_argument(*names.split(), action=action)
        else:
            parser.add_argument(*names.split(), type=partial(convert, flag), nargs=flag.get("nargs"))
    return parser


def normalize_flags(arguments: list[str]) -> list[str]:
    """Rewrites the other spellings that vLLM accepts (--max_loras, -O2, --json-flag.key VALUE) for argparse."""
    plain: list[str] = []
    objects: dict[str, dict[str, Any]] = {}
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        flag, *keys = name.split(".")
        if argument.startswith("-O"):
            plain += ["--optimization-level", argument[2:].lstrip("=") or next(remaining, "")]
        elif not re.match(r"--?[a-z]", flag):
            plain.append(argument)
        elif not keys:
            plain.append(flag.replace("_", "-") + equals + value)
        else:
            inner = objects.setdefault(flag.replace("_", "-"), {})
            for key in keys[:-1]:
                inner = inner.setdefault(key, {})
            text = value if equals else next(remaining, "")
            try:
                inner[keys[-1]] = json.loads(text)
            except ValueError:
                inner[keys[-1]] = text
    return plain + [f"{flag}={json.dumps(value)}" for flag, value in objects.items()]


def lora_module(text: str) -> LoraModule:
    if "=" in text and "," not in text:
        name, _, path = text.partition("=")
        return LoraModule(name, path)
    try:
        return LoraModule(**json.loads(text))
    except (ValueError, TypeError) as error:
        raise ValueError(f"--lora-modules: {text} is neither NAME=PATH nor JSON with both ({error})") from None


def dashed(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_combinations(options: argparse.Namespace) -> None:
    for name, needed in NEEDS.items():
        if getattr(options, name, None) and not getattr(options, needed, None):
            raise ValueError(f"{dashed(name)} requires {dashed(needed)}")
    if options.lora_modules and not options.enable_lora:
        raise ValueError("--lora-modules requires --enable-lora")
    if options.enable_lora and options.max_cpu_loras is not None and options.max_cpu_loras < options.max_loras:
        raise ValueError(f"max_cpu_loras ({options.max_cpu_loras}) must be >= max_loras ({options.max_loras})")
    if options.shutdown_timeout < 0:
        raise ValueError(f"--shutdown-timeout: {options.shutdown_timeout} must be >= 0")
    template = options.chat_template
    if template and not set(template) & set("{}\n") and not os.path.exists(template):
        raise ValueError(f"--chat-template: {template} is neither a template nor a file")
    needed_gpus = options.tensor_parallel_size * options.pipeline_parallel_size
    needed_gpus *= options.data_parallel_size * options.prefill_context_parallel_size
    if needed_gpus > (gpus := int(os.environ.get("SANDBOX_GPUS", "1"))):
        raise ValueError(f"World size ({needed_gpus}) is larger than the number of available GPUs ({gpus})")


def parse(arguments: list[str]) -> argparse.Namespace:
    """Exits with the cause on the last line if vLLM would refuse the arguments."""
    parser = make_parser()
    if arguments[:1] != ["serve"]:
        parser.error("the stand-in has only the command serve")
    given = vars(parser.parse_args(normalize_flags(arguments[1:])))
    model_tag = given.pop("model_tag")
    # vLLM turns --model into the positional argument, so giving both is reported as an extra argument.
    if model_tag and "model" in given:
        parser.error(f"unrecognized arguments: {model_tag}, since --model names the model too")
    options = argparse.Namespace(**DEFAULTS | given)
    options.model = model_tag or options.model
    options.served_model_name = options.served_model_name or [options.model]
    try:
        options.lora_modules = [lora_module(text) for text in options.lora_modules or [] if text]
        check_combinations(options)
    except ValueError as error:
        parser.error(str(error))
    if ignored := sorted(given.keys() - DEFAULTS.keys()):
        log.info("vLLM takes these flags, and they have no effect here: %s", " ".join(map(dashed, ignored)))
    return options
