"""The ways to spread a model over GPUs, and the estimate of memory that chooses among them."""
