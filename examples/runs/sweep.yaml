# A sweep over the learning rate. The same seed holds out the same rows, so the best run comes first in:
#   kubectl get mt -l sweep=rate --sort-by=.status.heldOutLoss
apiVersion: myorg.example.com/v1
kind: ModelTuning
metadata:
  name: rate-low
  labels:
    sweep: rate
spec:
  baseModel: HuggingFaceTB/SmolLM2-135M-Instruct
  dataSetName: my-dataset
  parameters:
    learningRate: "0.0001"
    maxSteps: "3"
    batchSize: "4"
    reportTo: tensorboard
---
apiVersion: myorg.example.com/v1
kind: ModelTuning
metadata:
  name: rate-high
  labels:
    sweep: rate
spec:
  baseModel: HuggingFaceTB/SmolLM2-135M-Instruct
  dataSetName: my-dataset
  parameters:
    learningRate: "0.003"
    maxSteps: "3"
    batchSize: "4"
    reportTo: tensorboard
