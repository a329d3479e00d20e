# Two teams on shared GPUs. Quotas count shares: an L4 has 2 of them here, and an A100 has 3 MIG slices.
# Each team borrows what is idle, up to its gpuQuota, and gets its gpuGuarantee back whenever it wants it.
config:
  gcp:zone: us-central1-a
  gpuType: nvidia-l4
  timeSharing: 2
  maxNodes: 3
  # When Google has no L4, runs and the LLM go to the slices.
  fallbackPool: slices
  gpuQuota: 2
  pools:
    slices:
      gpuType: a100
      migPartition: 2g.10gb
      maxNodes: 1
  teams:
    research:
      gpuQuota: 5
      gpuGuarantee: 2
      members:
        - user:researcher@example.com
    search:
      gpuQuota: 2
      gpuGuarantee:
        gpu: 1
        slices: 1
      members:
        - user:engineer@example.com
        - serviceAccount:ci@example-project.iam.gserviceaccount.com
