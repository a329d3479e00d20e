"""Measures the trainer's speed on CPU beside TRL's SFTTrainer. Not shipped to pods."""

import os

# Before the libraries are imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
