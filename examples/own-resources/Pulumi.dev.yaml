config:
  gcp:zone: us-central1-a
  gpuType: l4
  reportDays: 30
