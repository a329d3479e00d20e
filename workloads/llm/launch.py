"""Starts vLLM with those adapters that it can serve, since one bad adapter would stop the whole server.

Usage: launch.py ADAPTERS_JSON MODEL [VLLM_FLAGS...], where ADAPTERS_JSON maps a served name to a folder.
"""

import argparse
import json
import os
import sys
from pathlib import Path

# The only values that vLLM takes for --max-lora-rank.
MAX_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)


def check_weights(folder: Path) -> None:
    path = folder / "adapter_model.safetensors"
    with path.open("rb") as file:
        header_bytes = int.from_bytes(file.read(8), "little")
        data_bytes = path.stat().st_size - 8 - header_bytes
        header = json.loads(file.read(header_bytes)) if data_bytes > 0 else {}
    ends = [tensor["data_offsets"][1] for name, tensor in header.items() if name != "__metadata__"]
    if not ends or max(ends) != data_bytes:
        raise ValueError(f"{path.name} is cut short or damaged; copy it again")


def adapter_rank(folder: Path, model: str, max_rank: int) -> int:
    """Returns the adapter's rank, or raises the reason that it can't be served."""
    if not folder.is_dir():
        raise ValueError("there is no such folder; use the status.output of a run that has succeeded")
    if (folder / "config.json").exists() and not (folder / "adapter_config.json").exists():
        raise ValueError("it is a whole model, not an adapter; serve it with llm.model")
    try:
        config = json.loads((folder / "adapter_config.json").read_text("utf-8"))
    except ValueError as error:
        raise ValueError(f"adapter_config.json is not JSON ({error}); copy it again") from None
    if config["peft_type"] != "LORA" or not {"r", "lora_alpha", "target_modules"} <= config.keys():
        raise ValueError("it is not a LoRA adapter")
    for feature in ("use_dora", "modules_to_save", "bias"):
        if config.get(feature) and config[feature] != "none":
            raise ValueError(f"it has {feature}={config[feature]}, which vLLM can't serve")
    base = config.get("base_model_name_or_path") or model
    if os.path.normpath(base).lower() != os.path.normpath(model).lower():
        raise ValueError(f"it was tuned from {base}, but llm.model is {model}")
    rank = int(config["r"])
    if not 1 <= rank <= max_rank:
        raise ValueError(f"its rank is {rank}, and --max-lora-rank allows 1 to {max_rank}")
    check_weights(folder)
    return rank


def command(adapters: dict[str, str], vllm_args: list[str]) -> list[str]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--max-lora-rank", "--max_lora_rank", type=int)
    parser.add_argument("--lora-modules", "--lora_modules", nargs="+", default=[])
    parser.add_argument("--model", default=vllm_args[0])
    given, _ = parser.parse_known_args(vllm_args)

    ranks = {}
    for name, folder in adapters.items():
        try:
            ranks[name] = adapter_rank(Path(folder), given.model, given.max_lora_rank or MAX_RANKS[-1])
        except (OSError, ValueError) as error:
            print(f"adapter {name} ({folder}) is left out: {error}", flush=True)
        except (LookupError, TypeError, AttributeError) as error:
            print(f"adapter {name} ({folder}) is left out: its files are not PEFT's ({error!r})", flush=True)

    flags = []
    if ranks:
        if given.max_lora_rank is None:
            needed = max(*ranks.values(), 16)
            flags += ["--max-lora-rank", str(min(rank for rank in MAX_RANKS if rank >= needed))]
        # The JSON form, because vLLM misreads name=path when either holds a comma. The last --lora-modules wins.
        modules = [json.dumps({"name": name, "path": adapters[name]}) for name in ranks]
        flags += ["--enable-lora", "--lora-modules", *given.lora_modules, *modules]
    return ["vllm", "serve", *vllm_args, *flags]


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    os.execvp("vllm", command(json.loads(sys.argv[1]), sys.argv[2:]))
