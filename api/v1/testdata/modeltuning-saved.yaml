# A ModelTuning as users' clusters store it, with every field set. Each later CRD must accept all of it:
# add to this file, and never change or remove what is here.
apiVersion: myorg.example.com/v1
kind: ModelTuning
metadata:
  name: saved
spec:
  modelType: diffusion
  dataSetName: support/2026 tickets.jsonl
  parameters:
    learningRate: "2e-4"
    numberOfEpochs: "3"
  baseModel: Qwen/Qwen3-0.6B
  method: qlora
  objective: dpo
  gpus: 2
  nodes: 2
  pool: train
  suspend: true
  retries: 0
  activeDeadlineSeconds: 86400
  ttlSecondsAfterFinished: 604800
  image: example.com/team/trainer:1.0
  command: [python, train.py, "--note=$(HOME)"]
status:
  state: Succeeded
  timestamp: "2026-08-03T11:20:00Z"
  reason: Completed
  message: The result is in runs/saved-5b0c1f7e-0d0a-4c57-9a55-0c6f1f3f8d21/model on the volume.
  conditions:
    - {type: Running, status: "False", reason: Completed, message: "", observedGeneration: 2, lastTransitionTime: "2026-08-03T11:20:00Z"}
    - {type: Succeeded, status: "True", reason: Completed, message: The result is on the volume., observedGeneration: 2, lastTransitionTime: "2026-08-03T11:20:00Z"}
    - {type: Failed, status: "False", reason: Completed, message: "", observedGeneration: 2, lastTransitionTime: "2026-08-03T09:00:00Z"}
  observedGeneration: 2
  progress: 300/300
  loss: "0.4172"
  attempts: 3
  retriesUsed: 1
  restartsWithoutProgress: 1
  furthestStep: 120
  nextAttemptTime: "2026-08-03T10:00:00Z"
  queueOrder: 48213
  fitted: true
  job: saved-1f6a9c02-3
  output: runs/saved-5b0c1f7e-0d0a-4c57-9a55-0c6f1f3f8d21/model
  startTime: "2026-08-03T09:05:00Z"
  completionTime: "2026-08-03T11:20:00Z"
