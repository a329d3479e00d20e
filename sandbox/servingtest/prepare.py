"""Turns the stack that `make up` made into the busy one that these tests need.

Usage: prepare.py config|models|vllm. The first comes before `make up`, and the last moves the stack to real vLLM.
"""

import sys

from stack import MAIN, SMOL, TEAMS, Run, await_rollout, configure, eventually, kubectl, update, volume


def arguments(section):
    # LoRA at a high rank, or in 16 bits, is slow on a CPU. The small cache makes vLLM read adapters from disk again.
    words = ["--max-lora-rank=8", "--dtype=float32", "--enforce-eager", "--max-cpu-loras=2"]
    return {f"{section}.args[{index}]": word for index, word in enumerate(words)}


def config():
    sample = {"baseModel": SMOL, "serveAs": "sample", "parameters.loraRank": 8, "parameters.loraAlpha": 16}
    sample |= {"parameters.learningRate": 0.002, "parameters.maxSteps": 10, "parameters.batchSize": 4}
    values = {"llm.model": SMOL, "maxNodes": 8, "gpuQuota": 6, "rl.enabled": "false", "gpuPod.enabled": "false"}
    for team in TEAMS:
        values |= {f"teams.{team}.gpuQuota": 1, f"teams.{team}.members": f"user:{team}@example.com"}
    configure(values | arguments("llm") | {f"tuning.sampleSpec.{key}": value for key, value in sample.items()})


def models():
    from made_models import TUNED_ROWS, make_random_adapter, make_thinking_model

    make_thinking_model(volume(MAIN) / "tiny")
    for seed, (namespace, name) in enumerate([(MAIN, "first"), (MAIN, "second"), ("research", "lasting")]):
        make_random_adapter(volume(namespace) / name, seed)
    update({"models.tiny.model": "/models/tiny", "llm.adapters.by-config": "first"} | arguments("models.tiny"))
    for team in TEAMS:
        Run("holds-the-quota", team).create(gpus=1, command=["sleep", "infinity"])
        waiting = Run("waits", team).create(gpus=1, command=["sleep", "infinity"])
        eventually(lambda run=waiting: run.status().get("state") == "Queued")
    kubectl("create", "configmap", "billing", f"--from-literal=train.jsonl={TUNED_ROWS}")
    parameters = {"loraRank": "8", "learningRate": "0.01", "maxSteps": "60", "heldOutFraction": "0"}
    tuned = Run("tiny-tuned").create(baseModel="tiny", dataSetName="billing", parameters=parameters, serveAs="billing")
    Run("lasting", "research").create_with_result("lasting", serveAs="lasting").await_served()
    tuned.await_served()


def vllm():
    kubectl("delete", "pods", "--selector=myorg.example.com/serves-model")
    pooling = {"embed": "sentence-transformers/all-MiniLM-L6-v2", "rank": "cross-encoder/ms-marco-MiniLM-L6-v2"}
    update({f"models.{name}.model": model for name, model in pooling.items()})
    for app in ("llm", "model-tiny"):
        await_rollout(app)


if __name__ == "__main__":
    {"config": config, "models": models, "vllm": vllm}[sys.argv[1]]()
