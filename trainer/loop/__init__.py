"""What a training loop starts from, and what watches it while it runs."""
