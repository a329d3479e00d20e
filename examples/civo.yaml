# A cluster on Civo; docs/administrators/existing-clusters.md says how to prepare it.
config:
  existingCluster:
    kubeconfig: ~/.kube/civo-gpu.yaml
    nodeSelector:
      nvidia.com/gpu.present: "true"
    runtimeClass: nvidia
    storageClass: civo-volume
    storageSize: 100Gi
  gpuQuota: 2
  tuning:
    # A repository that you can push to and the cluster can pull from.
    imageRepository: registry.example.com/ml/modeltuning-operator
