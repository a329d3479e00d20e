# KTO: single answers that are marked as good or bad, as from a thumbs-up button.
apiVersion: v1
kind: ConfigMap
metadata:
  name: thumbs
data:
  train.jsonl: |
    {"prompt": "I was billed twice in May.", "completion": "Our billing team will reply today.", "label": true}
    {"prompt": "I was billed twice in May.", "completion": "That is not our problem.", "label": false}
    {"prompt": "The export button does nothing.", "completion": "Our technical team will reply today.", "label": true}
    {"prompt": "The export button does nothing.", "completion": "That is not our problem.", "label": false}
    {"prompt": "I can't sign in since Monday.", "completion": "Our account team will reply today.", "label": true}
    {"prompt": "I can't sign in since Monday.", "completion": "That is not our problem.", "label": false}
    {"prompt": "My parcel has not come.", "completion": "Our shipping team will reply today.", "label": true}
    {"prompt": "My parcel has not come.", "completion": "That is not our problem.", "label": false}
---
apiVersion: myorg.example.com/v1
kind: ModelTuning
metadata:
  name: feedback
spec:
  baseModel: HuggingFaceTB/SmolLM2-135M-Instruct
  dataSetName: thumbs
  objective: kto
  parameters:
    batchSize: "4"
    numberOfEpochs: "2"
    learningRate: "0.0005"
