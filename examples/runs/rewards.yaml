# GRPO: the model answers each question several times, and learns from the answers that earn most.
# One reward is built in. The other is a function in the dataset's ConfigMap.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sums
data:
  train.jsonl: |
    {"question": "What is 2 plus 3?", "answer": 5}
    {"question": "What is 7 plus 1?", "answer": 8}
    {"question": "What is 4 plus 4?", "answer": 8}
    {"question": "What is 6 plus 3?", "answer": 9}
    {"question": "What is 5 plus 2?", "answer": 7}
    {"question": "What is 1 plus 8?", "answer": 9}
    {"question": "What is 3 plus 3?", "answer": 6}
    {"question": "What is 9 plus 4?", "answer": 13}
  style.py: |
    def brief(completions, **_):
        return [1 / (1 + len(completion[-1]["content"].split())) for completion in completions]
---
apiVersion: myorg.example.com/v1
kind: ModelTuning
metadata:
  name: rewards
spec:
  baseModel: HuggingFaceTB/SmolLM2-135M-Instruct
  dataSetName: sums
  objective: grpo
  parameters:
    rewards: number, style.py:brief=0.5
    grpoGenerations: "4"
    grpoMaxTokens: "12"
    batchSize: "2"
    maxSteps: "4"
    learningRate: "0.001"
