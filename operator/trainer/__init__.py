"""Tunes a language model as one ModelTuning asks. See docs/trainer.md."""
