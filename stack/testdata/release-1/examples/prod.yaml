# A regional, protected environment. Copy it to Pulumi.prod.yaml before "pulumi stack init prod".
config:
  gcp:region: us-central1
  gpuType: nvidia-l4
  maxNodes: 4
  deletionProtection: true
  maxMonthlyCost: 3000
  llm:
    replicas: 2
  # A refresh would run the finished GPU Pod again, on a new node.
  gpuPod:
    enabled: false
  tuning:
    sample: false
