"""The command line: `train` in a run's pod, and `check` on a laptop."""

import argparse
import os
import signal
import sys
from pathlib import Path


def main() -> int:
    # Process 1 ignores a signal that it has no handler for. This one serves until the settings are read.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(143))
    parser = argparse.ArgumentParser(prog="python -m trainer")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("train", help="run the tuning that the JSON file $TUNING_SETTINGS describes")
    check = commands.add_parser("check", help="print a dataset's rows as the trainer reads them")
    check.add_argument("file", type=Path, help="a JSON Lines, JSON, CSV or Parquet file, or a folder of them")
    check.add_argument("--objective", choices=["sft", "dpo"], help="default: whichever the columns fit")
    check.add_argument("--model", help="also check the rows against this model's chat template and maxLength")
    check.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a run's parameter")
    args = parser.parse_args()

    # The libraries read these as they are imported.
    for name in ("HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_PROGRESS_BARS", "HF_DATASETS_DISABLE_PROGRESS_BARS"):
        os.environ.setdefault(name, "1")
    os.environ.setdefault("DATASETS_VERBOSITY", "critical")

    if args.command == "check":
        from trainer.check import check_dataset

        # `check FILE | head` ends quietly.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        return check_dataset(args.file, args.objective, args.model, args.set)

    from trainer import torchrun
    from trainer.run import run
    from trainer.settings import Settings
    from trainer.sigterm import Sigterm

    if "TUNING_SETTINGS" not in os.environ:
        parser.error("TUNING_SETTINGS is not set; it names the run's settings file (see docs/trainer.md)")
    settings = Settings.load(Path(os.environ["TUNING_SETTINGS"]))
    sigterm = Sigterm(settings.termination_log)
    sigterm.watch_from_a_thread()
    exit_code = torchrun.start_ranks(settings) if torchrun.is_needed() else run(settings, sigterm)
    sys.stdout.flush()
    # An orderly exit can wait on a lost peer or on a stream's threads, with the GPU still held.
    os._exit(exit_code)


if __name__ == "__main__":
    sys.exit(main())
