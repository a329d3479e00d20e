"""A run's checkpoints. A bucket can't rename a folder atomically, so an empty marker file says that one is complete."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from trainer.report import Failure

KEPT = 2
# The folder in a checkpoint that holds the ranks' shares of a sharded model.
SHARDS = "shards"


@dataclass(frozen=True)
class Checkpoints:
    folder: Path
    # A hash of the training rows. It is in the marker's name, because a run can only resume on the same rows.
    fingerprint: str
    # The number of the rules by which those rows were read, which each new checkpoint records.
    format_number: int = 0

    def path(self, step: int) -> Path:
        return self.folder / f"checkpoint-{step}"

    def complete_steps(self) -> list[int]:
        markers = self.folder.glob("checkpoint-*/complete-*")
        steps = (marker.parent.name.removeprefix("checkpoint-") for marker in markers)
        return sorted(int(step) for step in steps if step.isdecimal())

    def trained_on_other_rows(self) -> bool:
        steps = self.complete_steps()
        return bool(steps) and not (self.path(steps[-1]) / f"complete-{self.fingerprint}").exists()

    def newest_step(self) -> int:
        """Returns the step to resume from, which is 0 for a fresh start."""
        step = max(self.complete_steps(), default=0)
        if self.trained_on_other_rows():
            raise Failure(
                "BadDataset",
                f"the dataset has changed since the checkpoint at step {step}, so the run can't go on from it; "
                f"create a new run, which can take over the weights in {self.path(step)} with startFrom",
            )
        return step

    def newest_format(self) -> int:
        """Returns 0 if the newest checkpoint has no number."""
        markers = self.path(self.complete_steps()[-1]).glob("format-*")
        return max((int(marker.name.removeprefix("format-")) for marker in markers), default=0)

    def mark_complete(self, step: int) -> None:
        (self.path(step) / f"format-{self.format_number:d}").touch()
        (self.path(step) / f"complete-{self.fingerprint}").touch()
        self.prune()

    def prune(self) -> None:
        """Deletes all but the newest complete ones."""
        kept = [self.path(step) for step in self.complete_steps()[-KEPT:]]
        for path in set(self.folder.glob("checkpoint-*")) - set(kept):
            # The marker is deleted first, so that a half-deleted checkpoint never looks complete.
            for marker in path.glob("complete-*"):
                marker.unlink()
            shutil.rmtree(path, ignore_errors=True)
