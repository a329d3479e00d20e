"""Starts vLLM with those adapters that it can serve, since one bad adapter would stop the whole server.

Usage: launch.py ADAPTERS_JSON MODEL [VLLM_FLAGS...], where ADAPTERS_JSON maps a served name to a folder.
"""

import argparse
import functools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
# The only values that vLLM takes for --max-lora-rank.
MAX_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)
# vLLM exits on some of these features. It ignores the others, and would answer with weights that were never trained.
UNSERVED_FEATURES = (
    "use_dora",
    "modules_to_save",
    "lora_bias",
    "trainable_token_indices",
    "rank_pattern",
    "alpha_pattern",
    "layer_replication",
    "alora_invocation_tokens",
)
# These ways to initialize an adapter also change the base model's weights, which vLLM would not know about.
BASE_CHANGING_INITS = ("pissa", "olora", "corda", "loftq")
SERVED_TENSOR = re.compile(r".*\.(lora_[AB]\.weight|lora_embedding_[AB]|(embed_tokens|lm_head)\.base_layer\.weight)")
# For these multimodal models, transformers can load the text layers alone. vLLM expects them under a longer prefix.
TEXT_LAYERS = {
    "qwen3_5": "model.language_model.",
    "qwen3_5_moe": "model.language_model.",
    "llama4": "language_model.model.",
}
# A batch has a slot for each adapter. Every slot, used or not, takes GPU memory for an adapter of the highest rank.
MAX_SLOTS, MAX_TOTAL_SLOT_RANK = 8, 256
# The pod caches adapters in memory up to this total size, and reads the others from disk when they are requested.
MAX_CACHED_BYTES = 4 * 2**30


@dataclass(frozen=True)
class Adapter:
    folder: Path
    rank: int
    size: int


def read_header(path: Path) -> dict[str, Any]:
    """Returns the table of tensors that a safetensors file starts with."""
    with path.open("rb") as file:
        header_bytes = int.from_bytes(file.read(8), "little")
        data_bytes = path.stat().st_size - 8 - header_bytes
        # safetensors itself reads no table over 100 MB.
        is_whole = data_bytes > 0 and header_bytes <= 100_000_000
        header: dict[str, Any] = json.loads(file.read(header_bytes)) if is_whole else {}
    header.pop("__metadata__", None)
    if not header or max(tensor["data_offsets"][1] for tensor in header.values()) != data_bytes:
        raise ValueError(f"{path.name} is cut short or damaged; copy it again")
    return header


def read_config(folder: Path) -> dict[str, Any]:
    if not folder.is_dir():
        raise ValueError("there is no such folder; use the status.output of a run that has succeeded")
    if (folder / "config.json").exists() and not (folder / CONFIG).exists():
        raise ValueError("it is a whole model, not an adapter; serve it with llm.model")
    try:
        config: dict[str, Any] = json.loads((folder / CONFIG).read_text("utf-8"))
    except ValueError as error:
        raise ValueError(f"{CONFIG} is not JSON ({error}); copy it again") from None
    if config["peft_type"] != "LORA" or not {"r", "lora_alpha", "target_modules"} <= config.keys():
        raise ValueError("it is not a LoRA adapter")
    unserved = [feature for feature in UNSERVED_FEATURES if config.get(feature)]
    if config.get("bias", "none") != "none":
        unserved.append("bias")
    if str(config.get("init_lora_weights")).lower().startswith(BASE_CHANGING_INITS):
        unserved.append("init_lora_weights")
    if unserved:
        feature = f"{unserved[0]}={config[unserved[0]]}"
        raise ValueError(f"it has {feature}, which vLLM can't serve; merge it into its model, and use llm.model")
    return config


@functools.cache
def model_type(model: str) -> str:
    try:
        path = Path(model, "config.json")
        if not Path(model).is_absolute():
            # vLLM's image has this library, and vLLM finds the file in the same cache afterwards.
            from huggingface_hub import hf_hub_download

            path = Path(hf_hub_download(model, "config.json"))
        return str(json.loads(path.read_bytes())["model_type"])
    # No error here is fatal, because vLLM itself will report a model that can't be served.
    except Exception as error:
        print(f"the adapters' layer names are not checked, since {model}'s config can't be read: {error}", flush=True)
        return ""


def with_served_names(folder: Path, header: dict[str, Any], model: str) -> Path:
    """If the adapter was tuned on a multimodal model's text layers alone, returns a copy with the layers renamed.

    Otherwise vLLM would find none of its layers, and answer with the base model and no error.
    """
    text_only = re.compile(r"^(base_model\.model\.)?model\.(?=layers\.|embed_tokens\.)")
    if not any(map(text_only.match, header)) or not (prefix := TEXT_LAYERS.get(model_type(model))):
        return folder
    table = json.dumps({text_only.sub(rf"\g<1>{prefix}", name): tensor for name, tensor in header.items()}).encode()
    # The tensors must start at a multiple of 8 bytes.
    table += b" " * (-len(table) % 8)
    copy = Path(tempfile.mkdtemp(prefix="adapter-"))
    shutil.copyfile(folder / CONFIG, copy / CONFIG)
    with (folder / WEIGHTS).open("rb") as old, (copy / WEIGHTS).open("wb") as new:
        old.seek(8 + int.from_bytes(old.read(8), "little"))
        new.write(len(table).to_bytes(8, "little") + table)
        shutil.copyfileobj(old, new)
    print(f"{folder} is served from a copy, in which its layers are named {prefix}* as vLLM expects", flush=True)
    return copy


def check_adapter(folder: Path, model: str, max_rank: int) -> Adapter:
    """Raises an error that says why, if vLLM can't serve the adapter."""
    config = read_config(folder)
    base = config.get("base_model_name_or_path") or model
    if os.path.normpath(base).lower() != os.path.normpath(model).lower():
        raise ValueError(f"it was tuned from {base}, but the served model is {model}")
    rank = int(config["r"])
    if not 1 <= rank <= max_rank:
        raise ValueError(f"its rank is {rank}, and --max-lora-rank allows 1 to {max_rank}")
    header = read_header(folder / WEIGHTS)
    if others := [name for name in header if not SERVED_TENSOR.fullmatch(name)]:
        raise ValueError(f"it holds {others[0]}, and vLLM takes only LoRA's own two matrices")
    return Adapter(with_served_names(folder, header, model), rank, (folder / WEIGHTS).stat().st_size)


def explained_check(folder: Path, model: str, max_rank: int) -> Adapter:
    """Like check_adapter, but whatever is wrong with the files becomes a ValueError."""
    try:
        return check_adapter(folder, model, max_rank)
    except OSError as error:
        raise ValueError(error) from None
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"its files are not PEFT's ({error!r})") from None


def capacity_flags(adapters: list[Adapter], given: argparse.Namespace) -> list[str]:
    """By default vLLM holds one adapter at a time, so requests for others would wait while each is read from disk."""
    needed_rank = max(16, *(adapter.rank for adapter in adapters))
    rank = given.max_lora_rank or min(rank for rank in MAX_RANKS if rank >= needed_rank)
    count = len(adapters) + len(given.lora_modules)
    slots = min(count, MAX_SLOTS, max(MAX_TOTAL_SLOT_RANK // rank, 1), given.max_cpu_loras or count)
    cached = max(given.max_loras or slots, min(count, MAX_CACHED_BYTES // max(adapter.size for adapter in adapters)))
    chosen = {"max_lora_rank": rank, "max_loras": slots, "max_cpu_loras": cached}
    return [f"--{name.replace('_', '-')}={value}" for name, value in chosen.items() if getattr(given, name) is None]


def name_of(module: str) -> str:
    """Reads a value of --lora-modules, which is NAME=PATH or JSON."""
    found = re.search(r'"name"\s*:\s*"([^"]*)"', module)
    return found[1] if found else module.partition("=")[0]


def flag_parser(vllm_args: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("max-lora-rank", "max-loras", "max-cpu-loras"):
        parser.add_argument(f"--{flag}", f"--{flag.replace('-', '_')}", type=int)
    parser.add_argument("--lora-modules", "--lora_modules", nargs="+", default=[])
    parser.add_argument("--model", default=vllm_args[0])
    return parser


def command(folders: dict[str, str], vllm_args: list[str]) -> list[str]:
    if not folders:
        return ["vllm", "serve", *vllm_args]
    given, _ = flag_parser(vllm_args).parse_known_args(vllm_args)

    adapters = {}
    for name, folder in folders.items():
        try:
            if name in map(name_of, given.lora_modules):
                raise ValueError("--lora-modules in llm.args has one of that name; rename either")
            adapters[name] = explained_check(Path(folder), given.model, given.max_lora_rank or MAX_RANKS[-1])
        except ValueError as error:
            print(f"adapter {name} ({folder}) is left out: {error}", flush=True)

    flags = []
    if adapters:
        flags += capacity_flags(list(adapters.values()), given)
        # vLLM misreads name=path if either has a comma, hence JSON. It uses only the last --lora-modules flag.
        modules = [json.dumps({"name": name, "path": str(adapter.folder)}) for name, adapter in adapters.items()]
        flags += ["--enable-lora", "--lora-modules", *given.lora_modules, *modules]
    return ["vllm", "serve", *vllm_args, *flags]


def run_as_child(arguments: list[str]) -> int:
    """Runs vLLM as a child. As process 1, it would ignore a SIGTERM during its slow imports and go on starting."""
    vllm, early_signals = None, []

    def pass_on(number: int, _: object) -> None:
        if vllm:
            os.kill(vllm.pid, number)
        else:
            early_signals.append(number)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, pass_on)
    vllm = subprocess.Popen(arguments)
    if early_signals:
        vllm.send_signal(early_signals[0])
    # Process 1 also inherits orphaned workers, and must wait for them so that they don't remain as zombies.
    while (ended := os.wait())[0] != vllm.pid:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    # As a shell does, it reports a death by a signal as 128 plus the signal's number.
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    # A container's process 1 ignores signals that it has no handler for, and reading the adapters can take long.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    vllm_command = command(json.loads(sys.argv[1]), sys.argv[2:])
    if os.getpid() == 1:
        os._exit(run_as_child(vllm_command))
    os.execvp("vllm", vllm_command)
