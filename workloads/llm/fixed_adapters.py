"""Starts vLLM with adapters that stay as they are, for a server that can't load any while it runs."""

import json
import re
import shutil
from argparse import Namespace
from pathlib import Path

from adapter_check import Adapter, Refusal, check, describe
from adapter_copy import copy
from adapter_loader import shortened_refusal
from lora_room import MAX_RANKS, room_for
from served_model import ServedModel
from vllm_server import Server


def name_of(module: str) -> str:
    """Reads a value of --lora-modules, which is NAME=PATH or JSON."""
    found = re.search(r'"name"\s*:\s*"([^"]*)"', module)
    return found[1] if found else module.partition("=")[0]


def leave_out(name: str, error: Exception) -> None:
    print(f"adapter {name} is left out: {describe(error)}", flush=True)


def servable(folders: dict[str, str], model: ServedModel, given: Namespace, copies: Path) -> dict[str, Adapter]:
    shutil.rmtree(copies, ignore_errors=True)
    adapters = {}
    for number, (name, folder) in enumerate(folders.items()):
        try:
            if name in map(name_of, given.lora_modules):
                raise Refusal("--lora-modules in llm.args has one of that name; rename either")
            copy(folder, copies / str(number))
            adapters[name] = check(copies / str(number), model, given.max_lora_rank or MAX_RANKS[-1])
        except (Refusal, OSError) as error:
            shutil.rmtree(copies / str(number), ignore_errors=True)
            leave_out(name, error)
    return adapters


def lora_flags(adapters: dict[str, Adapter], model: ServedModel, given: Namespace) -> list[str]:
    if not adapters:
        return []
    # vLLM misreads name=path if either has a comma, hence JSON. It uses only the last --lora-modules flag.
    modules = [json.dumps({"name": name, "path": str(adapter.folder)}) for name, adapter in adapters.items()]
    return [*room_for(list(adapters.values()), model, given).flags, "--lora-modules", *given.lora_modules, *modules]


class StartLog:
    """Finds, in the output of a start that has failed, the adapter at which vLLM stopped."""

    def __init__(self) -> None:
        self.loaded: set[str] = set()
        self.is_loading = False
        self.error = ""

    def read(self, line: str) -> None:
        if found := re.search(r"Loaded new LoRA adapter: name '(.*)', path", line):
            self.loaded.add(found[1])
        self.is_loading |= "in init_static_loras" in line
        if self.is_loading and (found := re.search(r"ValueError: (.*)", line)):
            self.error = self.error or found[1]

    def culprit(self, names: list[str]) -> str | None:
        """vLLM loads the adapters in order."""
        return next((name for name in names if name not in self.loaded), None) if self.error else None


def serve(server: Server, arguments: list[str], folders: dict[str, str], model: ServedModel, given: Namespace) -> int:
    """vLLM exits at the first adapter that it can't load, so it is then started again without that one."""
    adapters = servable(folders, model, given, server.scratch / "adapters")
    while True:
        log = StartLog()
        code = server.run([*arguments, *lora_flags(adapters, model, given)], log.read if adapters else None)
        culprit = log.culprit([*map(name_of, given.lora_modules), *adapters])
        if culprit is None or culprit not in adapters:
            return code
        leave_out(culprit, Refusal(f"vLLM says: {shortened_refusal(log.error)}"))
        shutil.rmtree(adapters.pop(culprit).folder)
