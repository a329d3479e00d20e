"""Measures the trainer's speed on CPU beside TRL's SFTTrainer. Not shipped to pods."""
