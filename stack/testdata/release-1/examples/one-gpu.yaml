# The smallest budget, within a GPU quota of 1: one Spot L4 that exists only while a tuning run needs it.
# To serve instead, set llm.enabled to true; runs then wait until it is off again.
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
