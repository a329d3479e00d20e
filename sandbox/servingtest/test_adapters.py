"""Adapters come, move and go while others are being called."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import pytest

from made_models import make_random_adapter
from stack import MAIN, SMOL, Run, container, eventually, forward, kubectl, pods, traffic, update, volume

# vLLM caches whole blocks, of 128 tokens on a CPU.
LONG = "The customer wrote again about the invoice that was sent twice last month. " * 10


def same(answer):
    """Matches an answer of first_token. A cached prompt may change the last digits of the log-probability."""
    return answer[0], pytest.approx(answer[1], abs=0.002)


def restarts():
    return [container(pod)["restartCount"] for pod in pods("llm")]


@pytest.mark.parametrize("namespace", ["research", MAIN])
def test_a_name_that_moves_answers_as_a_fresh_name_does(gateway, direct, finished_run, namespace):
    old, new = finished_run(namespace, "tickets", 10), finished_run(namespace, "not-yet", 11)
    for run in (old, new, finished_run("vision", "fresh", 11, ["research"])):
        run.await_served()
    before, fresh = gateway.first_token("tickets", LONG), gateway.first_token("vision/fresh", LONG)
    assert before != same(fresh)
    new.serve_as("tickets")
    new.await_served("NameTaken")
    with traffic(partial(gateway.first_token, "tickets", LONG)) as [answers]:
        old.serve_as(None)
        new.await_served()
    assert all(answer in (same(before), same(fresh)) for answer in answers)
    assert answers[-1] == same(fresh)
    if namespace == MAIN:
        assert direct.first_token("tickets", LONG) == same(fresh)


def test_so_does_an_adapter_in_the_config_whose_folder_changes(gateway, direct, finished_run):
    # The same seed as the folder called second.
    finished_run("research", "like-second", 1).await_served()
    before, fresh = gateway.first_token("by-config", LONG), gateway.first_token("like-second", LONG)
    assert before != same(fresh)
    calls = [partial(endpoint.first_token, "by-config", LONG) for endpoint in (gateway, direct)]
    try:
        with traffic(*calls) as results:
            update({"llm.adapters.by-config": "second"})
            eventually(lambda: all(answers[-1] != same(before) for answers in results))
    finally:
        update({"llm.adapters.by-config": "first"})
    for answers in results:
        assert all(answer in (same(before), same(fresh)) for answer in answers)


def test_one_of_five_adapters_goes_and_no_request_for_another_fails(gateway, finished_run):
    owners = ["research", "llm", "vision", "research", "llm"]
    runs = [finished_run(namespace, f"five-{n}", 20 + n, ["*"]) for n, namespace in enumerate(owners)]
    for run in runs:
        run.await_served()
    before = restarts()
    with traffic(*(partial(gateway.first_token, run.lasting_id) for run in runs[1:])) as results:
        # These two take both of the batch's slots, so that the request for the adapter that goes has to wait.
        create = partial(
            gateway.openai.completions.create, prompt="Hello", stream=True, extra_body={"ignore_eos": True}
        )
        blockers = [create(model=runs[n].lasting_id, max_tokens=4000) for n in (2, 3)]
        for stream in blockers:
            next(stream)
        with ThreadPoolExecutor() as threads:
            waiting = threads.submit(gateway.first_token, "five-0")
            time.sleep(2)
            runs[0].serve_as(None)
            shutil.rmtree(runs[1].folder)
            # It is long enough for a launcher that does not wait for requests to have deleted the adapter's files.
            time.sleep(12)
            assert not waiting.done()
            for stream in blockers:
                stream.close()
            assert waiting.result()
    assert "five-0" not in {card.id for card in gateway.openai.models.list()}
    assert all(answer == same(answers[0]) for answers in results for answer in answers)
    assert restarts() == before


def test_a_bad_adapter_is_refused_in_a_sentence_and_read_again_once_it_is_mended(gateway, finished_run):
    before = restarts()
    with traffic(partial(gateway.first_token, "sample")):
        causes = {
            "was tuned from": finished_run("research", "bad-name", 30, base="\ud800"),
            "unembed": finished_run("research", "bad-layer", 30, layer="unembed"),
            "size": finished_run("vision", "bad-shape", 30, width=600),
        }
        for cause, run in causes.items():
            message = run.await_served("AdapterRefused")
            assert cause in message and '{"error"' not in message and len(message) < 500
        refused = gateway.http.post("/v1/completions", json={"model": "bad-layer", "prompt": "Hello"})
        assert (refused.status_code, refused.headers["x-should-retry"]) == (503, "false")
        make_random_adapter(causes["unembed"].folder, 30)
        causes["unembed"].await_served()
        assert gateway.first_token("bad-layer") != same(gateway.first_token(SMOL))
    assert restarts() == before


def test_only_the_operator_changes_a_models_adapters(direct):
    with forward("deployment/llm", 8001) as [launcher]:
        for headers in ({}, {"Authorization": "Bearer guess"}):
            assert httpx.put(f"{launcher}/adapters", content=json.dumps({}), headers=headers).status_code == 401
    assert direct.http.post("/v1/unload_lora_adapter", json={"lora_name": "sample"}).status_code == 404
    assert direct.first_token("sample")


def test_a_member_serves_a_folder_again_and_calls_it_through_the_api_server(gateway):
    make_random_adapter(volume("research") / "from-elsewhere", 21)
    run = Run("again", "research")
    try:
        run.create(startFrom="./from-elsewhere", dataSetName=None, baseModel=None, gpus=None, serveAs="again")
        run.await_served()
        assert run.status()["output"] == "from-elsewhere"
        assert gateway.first_token("again") != gateway.first_token(SMOL)
        address = "/api/v1/namespaces/llm/services/gateway:http/proxy/v1/models"
        assert '"sample"' in kubectl("get", "--raw", address, namespace="research")
    finally:
        run.delete()
