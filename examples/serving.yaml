# Two models behind one endpoint, which cost no GPU while nobody calls them. Copy to Pulumi.STACK.yaml, and add a key:
#   pulumi config set --secret --path gateway.apiKeys.my-app "$(openssl rand -hex 24)"
config:
  gcp:zone: us-central1-a
  deletionProtection: false
  maxNodes: 3
  llm:
    minReplicas: 0
  models:
    chat:
      model: Qwen/Qwen3-4B
      minReplicas: 0
      maxReplicas: 2
      idleSeconds: 900
  gateway:
    expose: internal
  # These would each start a GPU node once.
  gpuPod: {enabled: false}
  tuning: {sample: false}
