# A model that no single GPU can hold. The trainer shards it over the run's GPUs by itself.
# It needs a pool such as `pools: {a100: {gpuType: nvidia-a100-80gb, gpuCount: 8, diskSizeGb: 500}}`, and a gpuQuota with 8 to spare.
apiVersion: myorg.example.com/v1
kind: ModelTuning
metadata:
  name: large-model
spec:
  baseModel: Qwen/Qwen2.5-72B-Instruct
  dataSetName: my-dataset
  pool: a100
  gpus: 8
  parameters:
    batchSize: "1"
