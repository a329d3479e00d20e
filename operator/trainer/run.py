"""One attempt at a run: the cheap checks first, then training, and always an outcome for the operator."""

import errno
import sys
import traceback
from typing import Any

from trainer import parameters, results
from trainer.report import Failure, causes, say, write_outcome
from trainer.settings import Settings
from trainer.sigterm import Sigterm

OUT_OF_MEMORY = ("out of memory", "can't allocate memory", "cublas_status_alloc_failed")


def attempt(settings: Settings, sigterm: Sigterm) -> dict[str, Any]:
    """Each import takes seconds, so it waits for the checks that can do without it."""
    if outcome := results.finished(settings):
        say("this run has already finished")
        return outcome
    chosen = parameters.parse(settings.parameters, settings.method, settings.objective)

    from trainer import base_model, dataset

    rows = dataset.rows_of_run(settings, chosen)
    model_name = str(settings.on_volume(settings.base_model) or settings.base_model)
    base_model.require(model_name)

    from trainer.train import train

    return train(settings, model_name, chosen, rows, sigterm)


def classify(error: Exception) -> Failure:
    for cause in causes(error):
        if isinstance(cause, MemoryError) or any(sign in str(cause).lower() for sign in OUT_OF_MEMORY):
            return Failure(
                "OutOfMemory",
                f"ran out of memory ({str(cause)[:200]}); lower batchSize or maxLength, set gradientCheckpointing "
                "to true, or use method qlora or a pool with larger GPUs",
            )
        if isinstance(cause, OSError) and cause.errno == errno.ENOSPC:
            return Failure("Error", f"{cause}; delete old runs from the volume, or raise the pool's diskSizeGb")
    return Failure("Error", f"{type(error).__name__}: {error}; the pod's log has the traceback")


def run(settings: Settings, sigterm: Sigterm) -> int:
    try:
        outcome, exit_code = attempt(settings, sigterm), 0
    except Failure as failure:
        outcome, exit_code = failure.outcome, failure.exit_code
    except Exception as error:
        traceback.print_exc()
        outcome, exit_code = classify(error).outcome, 1
    sigterm.deferred = True
    write_outcome(settings.termination_log, outcome)
    if "message" in outcome:
        print(f"{outcome['reason']}: {outcome['message']}", file=sys.stderr, flush=True)
    return exit_code
