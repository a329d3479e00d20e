# Two runs in a row. The second waits for the first, goes on with its adapter, and also saves a merged model.
apiVersion: myorg.example.com/v1
kind: ModelTuning
metadata:
  name: first-sft
spec:
  baseModel: HuggingFaceTB/SmolLM2-135M-Instruct
  dataSetName: my-dataset
  parameters:
    maxSteps: "4"
    learningRate: "0.002"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: preferences
data:
  train.jsonl: |
    {"question": "Route this ticket: I was billed twice in May.", "chosen": "Queue: billing. Priority: normal.", "rejected": "Queue: other. Priority: low."}
    {"question": "Route this ticket: The export button does nothing.", "chosen": "Queue: technical. Priority: normal.", "rejected": "Queue: other. Priority: low."}
    {"question": "Route this ticket: I can't sign in since Monday.", "chosen": "Queue: account. Priority: normal.", "rejected": "Queue: other. Priority: low."}
    {"question": "Route this ticket: My parcel has not come.", "chosen": "Queue: shipping. Priority: normal.", "rejected": "Queue: other. Priority: low."}
    {"question": "Route this ticket: Please send last year's invoices.", "chosen": "Queue: billing. Priority: normal.", "rejected": "Queue: other. Priority: low."}
---
apiVersion: myorg.example.com/v1
kind: ModelTuning
metadata:
  name: then-dpo
spec:
  startFrom: first-sft
  dataSetName: preferences
  objective: dpo
  parameters:
    numberOfEpochs: "2"
    learningRate: "0.0002"
    merge: "true"
