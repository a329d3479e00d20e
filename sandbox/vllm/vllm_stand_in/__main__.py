"""The command line: python -m vllm_stand_in serve MODEL [FLAGS...]."""

import logging
import os
import signal
import sys

from vllm_stand_in import VLLM_VERSION, flags
from vllm_stand_in.errors import Refusal

log = logging.getLogger(__package__)


def main() -> int:
    # Process 1 ignores a signal that it has no handler for. Until it serves, there is nothing to finish.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: os._exit(0))
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.info("This is a stand-in for vLLM %s: transformers and PEFT, on the CPU.", VLLM_VERSION)
    options = flags.parse(sys.argv[1:])

    # The libraries read these as they are imported. Threads that spin would starve the sandbox's other pods.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # Importing these takes seconds, and a bad flag should not wait for it.
    from vllm_stand_in.adapters import Adapters
    from vllm_stand_in.model import Model
    from vllm_stand_in.server import serve

    try:
        model = Model(options)
        adapters = Adapters(model.network, options)
        for module in options.lora_modules:
            adapters.load(module.name, module.path)
        serve(options, model, adapters)
    except (Refusal, OSError) as error:
        log.error("error: %s", " ".join(str(error).split()))
        return 1
    return 0


if __name__ == "__main__":
    # An orderly exit would wait for a download's threads, and print after the cause.
    os._exit(main())
