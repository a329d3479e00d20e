"""The gateway's token counts, against the usage that the model reports."""

import json

import pytest

from stack import SMOL, eventually, is_real

HELLO = [{"role": "user", "content": "Hello"}]
CHAT = {"model": "sample", "messages": HELLO, "max_tokens": 3, "temperature": 0}
PROMPTS = {"model": SMOL, "prompt": ["One two", "Three"], "n": 2, "max_tokens": 2, "ignore_eos": True}
RESPONSE = {"model": "sample", "input": "Hello", "max_output_tokens": 3, "temperature": 0}
STREAMS = [
    {"stream": True},
    {"stream": 1},
    {"stream": True, "stream_options": None},
    {"stream": True, "stream_options": {}},
    {"stream": True, "stream_options": {"include_usage": False}},
]


def counted(gateway, call):
    before = gateway.tokens()
    answer = call()
    # The gateway counts once the answer has been sent.
    after = eventually(lambda: [now for now in [gateway.tokens()] if now != before], seconds=10)[0]
    return answer, [later - earlier for earlier, later in zip(before, after, strict=True)]


def post(gateway, path, body):
    return counted(gateway, lambda: gateway.http.post(path, json=body).raise_for_status())


def usage_of(answer):
    usage = answer.json()["usage"]
    prompt = usage.get("prompt_tokens") or usage["input_tokens"]
    return [prompt, usage.get("completion_tokens") or usage.get("output_tokens", 0)]


def usages_in(stream):
    events = [json.loads(line[6:]) for line in stream.text.splitlines() if line.startswith("data: {")]
    return [event["usage"] for event in events if event.get("usage")]


@pytest.mark.parametrize(("path", "body"), [("/v1/chat/completions", CHAT), ("/v1/completions", PROMPTS)])
def test_no_option_of_a_stream_turns_counting_off(gateway, path, body):
    whole, tokens = post(gateway, path, body)
    assert tokens == usage_of(whole)
    for options in STREAMS:
        stream, tokens = post(gateway, path, body | options)
        assert (tokens, usages_in(stream)) == (usage_of(whole), []), options
    stream, tokens = post(gateway, path, body | {"stream": True, "stream_options": {"include_usage": True}})
    assert (tokens, len(usages_in(stream))) == (usage_of(whole), 1)


@pytest.mark.parametrize("extra", [{"prompt_logprobs": 2}, {"return_token_ids": True}])
def test_nor_do_fields_that_follow_the_usage(gateway, needs_vllm, extra):
    with needs_vllm():
        long = {"messages": [{"role": "user", "content": "Hello there. " * 70}]}
        answer, tokens = post(gateway, "/v1/chat/completions", CHAT | long | extra)
        assert tokens == usage_of(answer)


@pytest.mark.parametrize(("path", "body"), [("/v1/messages", CHAT), ("/v1/responses", RESPONSE)])
def test_the_other_chat_routes_are_counted(gateway, needs_vllm, path, body):
    with needs_vllm():
        whole, tokens = post(gateway, path, body)
        assert tokens == usage_of(whole) == post(gateway, path, body | {"stream": True})[1]


@pytest.mark.parametrize(
    ("path", "model", "body"),
    [
        ("/v1/embeddings", "embed", {"input": ["One two", "Three"]}),
        ("/v1/rerank", "rank", {"query": "One", "documents": ["Two", "Three"]}),
        ("/v1/score", "rank", {"queries": "One", "documents": ["Two", "Three"]}),
    ],
)
def test_pooling_routes_are_counted(gateway, needs_vllm, path, model, body):
    with needs_vllm():
        answer, tokens = post(gateway, path, body | {"model": model if is_real() else SMOL})
        assert tokens == usage_of(answer)


def test_a_client_that_leaves_is_charged_for_what_it_got(gateway):
    def leave_early():
        body = CHAT | {"max_tokens": 2000, "extra_body": {"ignore_eos": True}}
        with gateway.openai.chat.completions.create(stream=True, **body) as stream:
            return [next(stream) for _ in range(6)]

    prompt = usage_of(post(gateway, "/v1/chat/completions", CHAT)[0])[0]
    _, tokens = counted(gateway, leave_early)
    assert tokens[0] == prompt and 5 <= tokens[1] < 200
