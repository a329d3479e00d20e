# The smallest budget, within a GPU quota of 1: one Spot L4 that exists only while a tuning run needs it.
# To serve too, set llm.enabled to true and llm.minReplicas to 0; runs then get the GPU while the model sleeps.
config:
  gcp:zone: us-central1-a
  gpuType: nvidia-l4
  capacity: spot
  maxNodes: 1
  maxMonthlyCost: 1000
  deletionProtection: false
  llm:
    enabled: false
  rl:
    enabled: false
