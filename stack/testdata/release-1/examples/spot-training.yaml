# The LLM on an on-demand L4, and Spot A100s for ModelTunings that say "pool: train".
config:
  gcp:zone: us-central1-a
  gpuType: nvidia-l4
  pools:
    train:
      gpuType: a100
      gpuCount: 2
      capacity: spot
      maxNodes: 2
