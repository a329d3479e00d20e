"""Room on the pod's disk for data that is too large for memory, and work that only one rank should do."""

import os
import pickle
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

# Names the folder that a pod's ranks share. A process without it has a folder of its own.
SHARED_VARIABLE = "TUNING_SCRATCH"
Result = TypeVar("Result")


@cache
def own_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tuning-", ignore_cleanup_errors=True)


def folder() -> Path:
    return Path(os.environ.get(SHARED_VARIABLE) or own_folder().name)


def new_file() -> Path:
    with tempfile.NamedTemporaryFile(dir=folder(), delete=False) as file:
        return Path(file.name)


def clear() -> None:
    own_folder().cleanup()
    own_folder.cache_clear()


def wait_for(path: Path) -> None:
    """Needs no deadline: if the rank that should write the file fails, torchrun or the operator stops this one."""
    while not path.exists():
        time.sleep(0.2)


def once_per_pod(name: str, work: Callable[[], Result]) -> Result:
    """The pod's first rank does the work, and the others get its result."""
    if SHARED_VARIABLE not in os.environ:
        return work()
    path = folder() / name
    if os.environ["LOCAL_RANK"] == "0":
        result, partial = work(), new_file()
        partial.write_bytes(pickle.dumps(result))
        partial.rename(path)
    else:
        wait_for(path)
        result = pickle.loads(path.read_bytes())
    return result
