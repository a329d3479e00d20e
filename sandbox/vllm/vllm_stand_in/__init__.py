"""A stand-in for vLLM on the CPU: its flags, its API and its refusals, with transformers and PEFT behind them."""

VLLM_VERSION = "0.30.0"
