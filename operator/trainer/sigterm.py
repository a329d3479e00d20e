"""SIGTERM ends the run at once while there is nothing to lose, and after a checkpoint once there is."""

import os
import signal
from pathlib import Path

from trainer.report import Failure, write_outcome


class Sigterm:
    def __init__(self, termination_log: Path) -> None:
        self.termination_log = termination_log
        self.deferred = False
        self.received = False
        signal.signal(signal.SIGTERM, self.handle)

    def handle(self, *_: object) -> None:
        self.received = True
        if not self.deferred:
            self.deferred = True
            failure = Failure("Interrupted", "stopped before training began; no work was lost")
            write_outcome(self.termination_log, failure.outcome)
            # An exception raised here could be swallowed by a library, or wait for a download's threads.
            os._exit(failure.exit_code)
