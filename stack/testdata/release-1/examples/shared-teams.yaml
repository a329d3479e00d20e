# Two teams on shared GPUs. Quotas count shares: an L4 has 2 of them here, and an A100 has 3 MIG slices.
config:
  gcp:zone: us-central1-a
  gpuType: nvidia-l4
  timeSharing: 2
  maxNodes: 3
  gpuQuota: 2
  pools:
    slices:
      gpuType: a100
      migPartition: 2g.10gb
      maxNodes: 1
  teams:
    research:
      gpuQuota: 4
      members:
        - user:researcher@example.com
    search:
      gpuQuota: 2
      members:
        - user:engineer@example.com
        - serviceAccount:ci@example-project.iam.gserviceaccount.com
