"""A model's server dies, stops or is replaced while it is being called."""

import os
import re
import shutil
import signal
import time
from functools import partial
from pathlib import Path

import psutil

from stack import MAIN, SMOL, await_rollout, container, eventually, kubectl, pods, traffic, update

TINY = {"base": "/models/tiny", "width": 64, "layers": 2}


def launcher_of(pod):
    """The sandbox's kubelet gives the id of a container's process 1 as the container's own."""
    return psutil.Process(int(container(pod)["containerID"].removeprefix("process://")))


def restarts():
    return container(pods("model-tiny")[0])["restartCount"]


def test_requests_are_held_while_a_dead_engine_is_replaced(gateway, finished_run):
    for n, run in enumerate([finished_run(MAIN, f"small-{n}", n, **TINY) for n in range(3)]):
        run.await_served()
        gateway.first_token(f"small-{n}")
    [pod], before = pods("model-tiny"), restarts()
    with traffic(partial(gateway.first_token, "tiny")):
        # vLLM has only two adapters in memory. It dies when it looks for the third on the pod's disk.
        for folder in Path(".sandbox/clusters").glob(
            f"*/pods/*{pod['metadata']['uid']}*/volumes/cache/launcher/adapters/*"
        ):
            shutil.rmtree(folder)
        assert gateway.first_token("small-0")
    assert restarts() == before + 1


def test_requests_are_held_after_a_sigterm_that_comes_with_no_deletion(gateway):
    before = restarts()
    long = {"model": "tiny", "prompt": "Hello", "max_tokens": 1000, "extra_body": {"ignore_eos": True}}
    with traffic(partial(gateway.first_token, "tiny"), partial(gateway.first_token, "billing")):
        stream = gateway.openai.completions.create(stream=True, **long)
        next(stream)
        os.kill(launcher_of(pods("model-tiny")[0]).pid, signal.SIGTERM)
        assert [*stream][-1].choices[0].finish_reason == "length"
        eventually(lambda: restarts() == before + 1)


def test_a_pod_that_is_stopped_while_it_starts_goes_at_once():
    old = pods("model-tiny")[0]["metadata"]["name"]
    kubectl("scale", "deployment/model-tiny", "--replicas=2")

    def starting():
        new = [pod for pod in pods("model-tiny") if pod["metadata"]["name"] != old]
        return new and "running" in new[0]["status"].get("containerStatuses", [{}])[0].get("state", {}) and new[0]

    pod = eventually(starting)
    # Before this line, vLLM is only importing, and any signal ends it.
    eventually(
        lambda: re.search("Initializing a V1 LLM engine|stand-in for vLLM", kubectl("logs", pod["metadata"]["name"]))
    )
    began = time.monotonic()
    launcher = launcher_of(pod)
    try:
        launcher.terminate()
        launcher.wait(30)
        assert time.monotonic() - began < 3
    finally:
        kubectl("scale", "deployment/model-tiny", "--replicas=1")
    await_rollout("model-tiny")


def test_a_rollout_keeps_an_adapter_whose_folder_has_gone(gateway, finished_run):
    run = finished_run(MAIN, "orphan", 5, **TINY)
    run.await_served()
    shutil.rmtree(run.folder)
    with traffic(partial(gateway.first_token, "orphan")) as [answers]:
        kubectl("rollout", "restart", "deployment/model-tiny", "--field-manager=test")
        await_rollout("model-tiny")
    assert len({(text, round(logprob, 2)) for text, logprob in answers}) == 1


def test_the_old_model_answers_while_a_new_one_crashes(gateway):
    try:
        with traffic(partial(gateway.first_token, SMOL), partial(gateway.first_token, "lasting")):
            update({"llm.model": "/models/missing"})
            eventually(lambda: len(pods("llm")) == 2)
            assert {SMOL, "/models/missing"} <= {card.id for card in gateway.openai.models.list()}
            time.sleep(5)
    finally:
        update({"llm.model": SMOL})
    await_rollout("llm")
