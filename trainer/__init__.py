"""Tunes a language model as one ModelTuning asks. See docs/reference/trainer.md."""

import os

# The Hugging Face libraries read these variables when they are imported, so they are set before anything else runs.
for name in ("HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_PROGRESS_BARS", "HF_DATASETS_DISABLE_PROGRESS_BARS"):
    os.environ.setdefault(name, "1")
os.environ.setdefault("DATASETS_VERBOSITY", "critical")
