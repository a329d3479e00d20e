"""Starts a pod's ranks, when the run has several.

torchrun handles SIGTERM only once all nodes have met. As a container's process 1, it would ignore it until then.
"""

import os

from trainer.report import Failure, write_outcome
from trainer.settings import Settings


def is_needed() -> bool:
    """The operator sets the first for several ranks, and torchrun sets the second for each."""
    return "PET_NNODES" in os.environ and "LOCAL_RANK" not in os.environ


def start_ranks(settings: Settings) -> int:
    from torch.distributed.elastic.multiprocessing import SignalException
    from torch.distributed.run import main as torchrun

    try:
        torchrun(["-m", "trainer", "train"])
    except SignalException:
        failure = Failure("Interrupted", "stopped; the next attempt goes on from the newest checkpoint")
        if not (settings.termination_log.exists() and settings.termination_log.read_text()):
            write_outcome(settings.termination_log, failure.outcome)
        return failure.exit_code
    return 0
