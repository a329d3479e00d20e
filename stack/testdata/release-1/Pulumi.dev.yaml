config:
  gcp:zone: us-central1-a
  gpuType: nvidia-l4
  gpuCount: 1
  deletionProtection: false
