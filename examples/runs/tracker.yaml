# A run that reports to Weights & Biases. Make its Secret first:
#   kubectl create secret generic wandb --from-literal=WANDB_API_KEY=...
# For MLflow, set reportTo to mlflow, and MLFLOW_TRACKING_URI in env.
apiVersion: myorg.example.com/v1
kind: ModelTuning
metadata:
  name: tracker
spec:
  baseModel: HuggingFaceTB/SmolLM2-135M-Instruct
  dataSetName: my-dataset
  parameters:
    reportTo: wandb
    maxSteps: "2"
  env:
    - name: WANDB_PROJECT
      value: tickets
  envFrom:
    - secretRef:
        name: wandb
