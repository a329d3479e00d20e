"""Teams' keys, limits and retirement. These change the stack for good, so they run once, after the other tests."""

import json
import time
from contextlib import ExitStack

import httpx
import openai
import pytest

from stack import SMOL, Endpoint, eventually, forward, kubectl, pods, run, token_of, update


def every_pod():
    listed = json.loads(run("kubectl", "get", "pods", "--all-namespaces", "--output=json"))["items"]
    return {pod["metadata"]["uid"] for pod in listed if pod["metadata"]["namespace"] in ("llm", "modeltuning-system")}


@pytest.fixture
def replicas():
    """Each replica of the gateway."""
    with ExitStack() as stack:
        forwards = [forward(f"pod/{pod['metadata']['name']}", 8080, 8081) for pod in pods("gateway")]
        yield [Endpoint(*stack.enter_context(one)) for one in forwards]


def await_statuses(replicas, wanted):
    """Takes the status that each key should get for research's adapter, within ten seconds."""
    eventually(
        lambda: all(
            replica.signed_in(key).http.get("/v1/models/lasting").status_code == status
            for replica in replicas
            for key, status in wanted.items()
        ),
        seconds=10,
    )


def test_keys_come_and_go_with_no_restart_and_a_limit_holds_over_all_replicas(replicas):
    before, token = every_pod(), token_of("vision")
    keys = {"teams.research.apiKeys.app": "sk-marker-research", "teams.vision.apiKeys.app": "sk-marker-vision"}
    update(keys | {"gateway.apiKeys.app": "sk-marker-main", "teams.vision.tokensPerMinute": 60})
    wanted = {"sk-marker-research": 200, "sk-marker-vision": 404, "sk-marker-main": 404, "none": 401}
    await_statuses(replicas, wanted | {token_of("research"): 200, token: 404})

    first, second = replicas[0].signed_in("sk-marker-vision"), replicas[1].signed_in(token)
    answer = first.openai.completions.with_raw_response.create(model=SMOL, prompt="A marker. " * 50, max_tokens=1)
    assert answer.headers["x-ratelimit-limit-tokens"] == "60"
    time.sleep(3)
    with pytest.raises(openai.RateLimitError) as refused:
        second.first_token(SMOL)
    used = answer.parse().usage.total_tokens
    assert used - 90 < int(refused.value.response.headers["retry-after"]) <= used - 60
    assert replicas[1].signed_in("sk-marker-research").first_token("lasting")

    counted = f'gateway_tokens_total{{key="app",kind="prompt",model="{SMOL}",team="vision"}} {used - 1}\n'
    assert counted in httpx.get(f"{replicas[0].metrics_url}/metrics").text
    log = kubectl("logs", "--selector=app.kubernetes.io/name=gateway", "--tail=-1")
    assert '"team":"vision","key":"app"' in log and f'"status":200,"prompt_tokens":{used - 1},' in log
    assert "marker" not in log and token not in log

    update({"teams.research.apiKeys.app": "sk-marker-new"})
    await_statuses(replicas, {"sk-marker-research": 401, "sk-marker-new": 200})
    assert every_pod() == before

    update({"teams.vision.retired": "true"})
    await_statuses(replicas, {"sk-marker-vision": 401, token: 401, "sk-marker-new": 200})
