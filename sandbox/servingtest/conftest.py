"""Tests of the serving API, on real pods. sandbox/maketest/api_test.go runs them on the stand-in and on real vLLM."""

import secrets
from contextlib import contextmanager

import anthropic
import httpx
import openai
import pytest

from made_models import make_random_adapter
from stack import Endpoint, Run, forward, is_real, token_of, volume


@pytest.fixture
def gateway():
    """The gateway, as a member of research calls it."""
    with forward("deployment/gateway", 8080, 8081) as urls:
        yield Endpoint(*urls, key=token_of("research"))


@pytest.fixture
def direct():
    """The Service llm, which leads straight to vLLM."""
    with forward("service/llm", 80) as [url]:
        yield Endpoint(url)


@pytest.fixture
def finished_run():
    """Makes a run whose result is a random adapter, in the folder run.folder. The run goes when the test ends."""
    runs = []

    def make(namespace, name, seed, share_with=None, **adapter):
        run = Run(f"run-{secrets.token_hex(3)}", namespace)
        run.folder = volume(namespace) / run.name
        make_random_adapter(run.folder, seed, **adapter)
        runs.append(run)
        base = {"baseModel": "tiny"} if adapter.get("base") == "/models/tiny" else {}
        return run.create_with_result(run.name, serveAs=name, shareWith=share_with, **base)

    yield make
    for run in runs:
        run.delete()


@pytest.fixture
def needs_vllm():
    """On real vLLM the block must pass. The stand-in must instead say that it lacks the feature."""

    @contextmanager
    def expect():
        if is_real():
            yield
            return
        with pytest.raises((openai.APIStatusError, anthropic.APIStatusError, httpx.HTTPStatusError)) as refused:
            yield
        assert refused.value.response.status_code == 501
        assert "stand-in" in refused.value.response.text

    return expect
