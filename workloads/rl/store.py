"""The agent's folder on the volume, through which its replicas share one policy and a restart goes on.

No file is ever rewritten. On a bucket, another pod sees a new file at once, but a rewritten one a minute late.
"""

import json
import os
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

# A replica that has left no sign for this long counts as gone.
ALIVE_SECONDS = 30
KEPT = 2


class Progress(NamedTuple):
    steps: int = 0
    episodes: int = 0


class Best(NamedTuple):
    mean_return: float
    path: Path


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder, self.replicas = folder, folder / "replicas"
        self.replicas.mkdir(parents=True, exist_ok=True)
        self.host, self.started = os.environ.get("HOSTNAME") or uuid.uuid4().hex, time.time_ns()

    def write(self, name: str, save: Callable[[Path], object]) -> None:
        """No reader sees half a file."""
        partial = self.folder / f"partial-{uuid.uuid4().hex}{Path(name).suffix}"
        try:
            save(partial)
            partial.replace(self.folder / name)
        finally:
            partial.unlink(missing_ok=True)

    def policies(self) -> list[Best]:
        """Returns the saved policies, the best last."""
        return sorted(Best(float(path.stem.partition("_")[2]), path) for path in self.folder.glob("best_*.zip"))

    def add_policy(self, mean_return: float, save: Callable[[Path], object]) -> None:
        self.write(f"best_{mean_return:.3f}.zip", save)
        for worse in self.policies()[:-KEPT]:
            worse.path.unlink(missing_ok=True)

    def checkpoints(self) -> list[Path]:
        """Returns the file that ends each complete checkpoint, the newest last. Its other files differ by suffix."""
        return sorted(self.folder.glob("checkpoint_*.json"))

    def progress(self) -> Progress:
        return Progress(**json.loads(found[-1].read_bytes())) if (found := self.checkpoints()) else Progress()

    def add_checkpoint(self, progress: Progress, savers: dict[str, Callable[[Path], object]]) -> None:
        savers = savers | {".json": lambda path: path.write_text(json.dumps(progress._asdict()))}
        for suffix, save in savers.items():
            self.write(f"checkpoint_{progress.steps:012}{suffix}", save)
        oldest_kept = self.checkpoints()[-KEPT:][0]
        for path in sorted(self.folder.glob("checkpoint_*")):
            if path.stem < oldest_kept.stem:
                path.unlink(missing_ok=True)

    def is_oldest_replica(self) -> bool:
        """Leaves a sign of life, and says whether this replica is the one to learn.

        Two that start together may both learn for a few seconds. That wastes a little work, and harms no file.
        """
        now = time.time_ns()
        own = self.replicas / f"{self.started}_{now}_{self.host}"
        own.touch()
        oldest = True
        for sign in set(self.replicas.glob("*_*_*")) - {own}:
            started, written, host = sign.name.split("_", 2)
            # A sign with this pod's name is its own, or that of its container before a restart.
            if host == self.host or now - int(written) > ALIVE_SECONDS * 10**9:
                sign.unlink(missing_ok=True)
            elif int(started) < self.started:
                oldest = False
        return oldest

    def leave(self) -> None:
        for sign in self.replicas.glob(f"{self.started}_*"):
            sign.unlink(missing_ok=True)
