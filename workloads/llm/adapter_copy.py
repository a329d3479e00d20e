"""Copies an adapter to the pod's own disk.

vLLM reads an adapter again whenever it has dropped it from memory, and its engine dies if that read fails.
So it must never read from a folder that someone else can change.
"""

import shutil
import time
import urllib.request
from io import BufferedIOBase
from pathlib import Path
from urllib.error import HTTPError

from adapter_check import CONFIG, WEIGHTS, Refusal

# One team's files must not fill the node's disk. The config is read into memory, so its limit is far lower.
MAX_BYTES = {CONFIG: 2**20, WEIGHTS: 4 * 2**30}
MAX_COPY_SECONDS, MAX_SILENT_SECONDS = 300, 20

# A proxy that the pod needs for the internet can't reach other pods.
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def copy(source: str, target: Path) -> None:
    """The source is a folder or a URL. The target appears only once it is whole."""
    partial = target.with_name(f"{target.name}.partial")
    partial.mkdir(parents=True, exist_ok=True)
    try:
        for name in (CONFIG, WEIGHTS):
            if source.startswith("http://"):
                download(f"{source}/{name}", partial / name)
            else:
                copy_file(Path(source), partial / name)
        partial.rename(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def copy_file(folder: Path, target: Path) -> None:
    path = folder / target.name
    if not folder.is_dir():
        raise Refusal(f"there is no such folder as {folder}; use the status.output of a run that has succeeded")
    if (folder / "config.json").exists() and not (folder / CONFIG).exists():
        raise Refusal("it is a whole model, not an adapter; serve it with llm.model")
    if not path.is_file():
        raise Refusal(f"its folder has no file {target.name}")
    with path.open("rb") as file:
        write(file, path.stat().st_size, target)


def download(url: str, target: Path) -> None:
    try:
        with direct.open(url, timeout=MAX_SILENT_SECONDS) as response:
            write(response, response.length or 0, target)
    except HTTPError as error:
        message = error.read(1000).decode(errors="replace")
        raise (Refusal if error.code == 404 else ConnectionError)(message) from None


def write(source: BufferedIOBase, size: int, target: Path) -> None:
    if size > MAX_BYTES[target.name]:
        raise Refusal(f"{target.name} is over the limit of {MAX_BYTES[target.name] >> 20} MiB")
    if size > shutil.disk_usage(target.parent).free / 4:
        raise Refusal("the model's node has too little disk left for it; raise the pool's diskSizeGb")
    deadline = time.monotonic() + MAX_COPY_SECONDS
    with target.open("wb") as file:
        # read1 returns what has arrived, so a source that only trickles can't outlast the deadline.
        while chunk := source.read1(min(2**20, size - file.tell())):
            file.write(chunk)
            if time.monotonic() > deadline:
                raise TimeoutError(f"{target.name} took over {MAX_COPY_SECONDS} seconds to copy")
        if file.tell() != size:
            raise ConnectionError(f"the copy of {target.name} was cut short")
