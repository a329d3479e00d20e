"""The command line: python -m vllm_stand_in serve MODEL [FLAGS...]."""

import asyncio
import logging
import os
import signal
import sys

from vllm_stand_in import VLLM_VERSION, flags
from vllm_stand_in.errors import Refusal

log = logging.getLogger(__package__)


def main() -> int:
    # vLLM, too, may go on starting after a signal.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, signal.SIG_IGN)
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.info("This is a stand-in for vLLM %s: transformers and PEFT, on the CPU.", VLLM_VERSION)
    options = flags.parse(sys.argv[1:])

    # The libraries read these on import. PASSIVE stops idle threads from using CPU that the other pods need.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # This import takes seconds, so it comes after the flags are checked.
    from vllm_stand_in.server import serve

    try:
        asyncio.run(serve(options))
    except (Refusal, OSError) as error:
        log.error("error: %s", " ".join(str(error).split()))
        return 1
    return 0


if __name__ == "__main__":
    # A normal exit would wait for download threads, whose output would hide the error on the log's last line.
    os._exit(main())
