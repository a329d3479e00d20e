"""What the official clients get from each route."""

import json
import re
from pathlib import Path

import openai
import pytest

from made_models import WEATHER
from stack import SMOL, await_rollout, container, is_real, pods, run

TICKET = [{"role": "user", "content": "Route this ticket: I was charged twice."}]
ASK_WEATHER = [{"role": "user", "content": "Weather in Paris?"}]
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": WEATHER}}]
GREEDY = {"temperature": 0, "max_tokens": 120}


def test_the_engine_is_the_one_that_this_run_is_for(gateway):
    answer = gateway.http.post("/v1/completions", json={"model": SMOL, "prompt": "Hello", "max_tokens": 1})
    assert ("X-Stand-In" not in answer.raise_for_status().headers) == is_real()


def test_the_samples_adapter_answers_as_tuned_under_its_name(gateway, direct):
    question = {"messages": TICKET, "temperature": 0, "max_tokens": 4}
    for endpoint in (gateway, direct):
        chat = endpoint.openai.chat.completions
        whole, chunks = chat.create(model="sample", **question), [*chat.create(model="sample", stream=True, **question)]
        assert whole.choices[0].message.content.startswith("Queue: ")
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole.choices[0].message.content
        assert {answer.model for answer in (whole, *chunks)} == {"sample"}
        assert {"sample", "by-config", SMOL} <= {card.id for card in endpoint.openai.models.list()}
    assert "Queue" not in gateway.openai.chat.completions.create(model=SMOL, **question).choices[0].message.content


def test_anthropics_client_gets_the_same(gateway, needs_vllm):
    question = {"model": "sample", "messages": TICKET}
    with needs_vllm():
        whole = gateway.anthropic.messages.create(max_tokens=4, extra_body={"temperature": 0}, **question)
        with gateway.anthropic.messages.stream(max_tokens=4, extra_body={"temperature": 0}, **question) as stream:
            for message in (whole, stream.get_final_message()):
                assert (message.model, message.content[0].text[:7]) == ("sample", "Queue: ")
        assert gateway.anthropic.beta.messages.count_tokens(**question).input_tokens == whole.usage.input_tokens


def test_responses_work_and_keep_no_state(gateway, needs_vllm):
    with needs_vllm():
        answer = gateway.openai.responses.create(model="sample", input=TICKET, temperature=0, max_output_tokens=4)
        assert (answer.model, answer.output_text[:7]) == ("sample", "Queue: ")
        with pytest.raises(openai.NotFoundError):
            gateway.openai.responses.create(model="sample", input="And then?", previous_response_id=answer.id)


def test_a_models_length_is_listed_and_its_prompts_can_be_counted(gateway):
    lengths = {card.id: getattr(card, "max_model_len", None) for card in gateway.openai.models.list()}
    assert (lengths[SMOL], lengths["sample"], lengths["tiny"]) == (8192, 8192, 2048)
    counted = gateway.http.post("/tokenize", json={"model": "sample", "prompt": "Patch the tube."}).raise_for_status()
    used = gateway.openai.completions.create(model="sample", prompt="Patch the tube.", max_tokens=1).usage
    assert counted.json()["count"] == used.prompt_tokens


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "weather"}}])
def test_a_forced_tool_call_comes_back_as_one(gateway, needs_vllm, choice):
    with needs_vllm():
        question = {"model": SMOL, "messages": ASK_WEATHER, "tools": TOOLS, "tool_choice": choice}
        call = gateway.openai.chat.completions.create(**question, **GREEDY).choices[0].message.tool_calls[0]
        assert (call.function.name, json.loads(call.function.arguments)) == ("weather", {"city": "Paris"})


def test_a_model_that_would_never_see_the_tools_says_so(gateway):
    with pytest.raises(openai.BadRequestError, match="Set tool_choice"):
        gateway.openai.chat.completions.create(model=SMOL, messages=ASK_WEATHER, tools=TOOLS)


def test_qwen3_calls_tools_of_its_own_accord(gateway, needs_vllm):
    question = {"model": "tiny", "messages": ASK_WEATHER}
    with needs_vllm():
        message = gateway.openai.chat.completions.create(tools=TOOLS, **question, **GREEDY).choices[0].message
        assert [(call.function.name, call.function.arguments) for call in message.tool_calls] == [
            ("weather", '{"city": "Paris"}')
        ]
        tools, greedy = [{"name": "weather", "input_schema": WEATHER}], {"temperature": 0}
        blocks = gateway.anthropic.messages.create(tools=tools, max_tokens=120, extra_body=greedy, **question).content
        assert (blocks[0].type, blocks[-1].type, blocks[-1].input) == ("thinking", "tool_use", {"city": "Paris"})


@pytest.mark.parametrize(
    ("model", "question", "reasoning", "content"),
    [("tiny", "Hello", "A greeting.", "Hi there."), ("billing", "Ticket 3", "", "Queue: billing.")],
)
def test_reasoning_is_kept_out_of_the_content(gateway, model, question, reasoning, content):
    body = {"model": model, "messages": [{"role": "user", "content": question}], **GREEDY}
    whole = [gateway.openai.chat.completions.create(**body).choices[0].message]
    deltas = [chunk.choices[0].delta for chunk in gateway.openai.chat.completions.create(stream=True, **body)]
    for parts in (whole, deltas):
        said = ["".join(getattr(part, name, None) or "" for part in parts).strip() for name in ("reasoning", "content")]
        assert said == [reasoning, content]


def test_the_manuals_examples_run(gateway, needs_vllm, capsys):
    section = Path("docs/members/calling-models.md").read_text().partition("## Tools")[2].partition("## Reasoning")[0]
    examples = re.findall(r"```python\n(.*?)```", section, re.DOTALL)
    assert len(examples) == 2
    with needs_vllm():
        for example in examples:
            exec(example, {"client": gateway.openai, "MODEL": SMOL})
        assert re.fullmatch(r"(?s)get_weather \{.*\}\nqueue='\w+' urgent=\w+\n", capsys.readouterr().out)


def test_embeddings_and_reranking(gateway, needs_vllm):
    # The stand-in can't even load these two models, so it is asked about the one that it has.
    embed, rank = ("embed", "rank") if is_real() else (SMOL, SMOL)
    query, texts = "How do I mend a flat tyre?", ["Stocks fell on Monday.", "Patch the tube of the flat tyre."]
    with needs_vllm():
        asked, far, near = (
            row.embedding for row in gateway.openai.embeddings.create(model=embed, input=[query, *texts]).data
        )
        cosines = [sum(a * b for a, b in zip(asked, other, strict=True)) for other in (far, near)]
        assert len(asked) == 384 and cosines[0] < 0.2 < 0.5 < cosines[1]
    for path in ("/rerank", "/v1/rerank", "/v2/rerank"):
        with needs_vllm():
            answer = gateway.http.post(path, json={"model": rank, "query": query, "documents": texts})
            assert [result["index"] for result in answer.raise_for_status().json()["results"]] == [1, 0]
    for path in ("/score", "/v1/score"):
        with needs_vllm():
            answer = gateway.http.post(path, json={"model": rank, "queries": query, "documents": texts})
            far, near = (row["score"] for row in answer.raise_for_status().json()["data"])
            assert far < near


def test_make_verify_asks_every_model_and_adapter():
    pooling = ["embed", "rank"] if is_real() else []
    report = run("make", "verify", "TIMEOUT=3m")
    assert re.search(rf"llm: {SMOL} answers, as do its adapters: by-config, research/lasting, sample\n", report)
    for name in pooling:
        await_rollout(f"model-{name}")
        assert f"model-{name}: {name} answers" in report
        assert container(pods(f"model-{name}")[0])["restartCount"] == 0
