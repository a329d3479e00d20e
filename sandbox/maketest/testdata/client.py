"""Calls the gateway with OpenAI's own client, from a pod. It never retries, so that every lost request shows."""

import json
import signal
import sys
import threading

import openai

TICKET = [{"role": "user", "content": "Route this ticket: I was charged twice."}]


def connect(key, service="gateway"):
    return openai.OpenAI(base_url=f"http://{service}.llm.svc/v1", api_key=key, max_retries=0)


def ask(client, model, tokens=12):
    [choice] = client.chat.completions.create(model=model, messages=TICKET, max_tokens=tokens, temperature=0).choices
    assert choice.finish_reason in ("stop", "length"), choice
    return choice.message.content


def stream(client, model, tokens=12):
    chunks = client.chat.completions.create(model=model, messages=TICKET, max_tokens=tokens, temperature=0, stream=True)
    choices = [chunk.choices[0] for chunk in chunks]
    assert choices[-1].finish_reason in ("stop", "length"), choices
    return "".join(choice.delta.content or "" for choice in choices)


def error_of(call):
    try:
        call()
    except openai.APIStatusError as error:
        return f"{type(error).__name__} {error.code}"
    return "none"


def answers(key, *models):
    return {model: ask(connect(key), model) for model in models}


def tour(key, limited_key, model, sleeping):
    client = connect(key)
    return {
        "models": " ".join(card.id for card in client.models.list()),
        "whole": ask(client, model),
        "streamed": stream(client, model),
        "by the Service llm": ask(connect(key, "llm"), model),
        "wrong key": error_of(lambda: ask(connect("wrong"), sleeping)),
        "unknown model": error_of(lambda: ask(client, "unknown")),
        "too long": error_of(lambda: ask(client, model, 10**6)),
        # Each client opens a connection of its own, to either replica.
        "limited": " ".join(error_of(lambda: pause_and_ask(connect(limited_key))) for _ in range(4)),
    }


def pause_and_ask(client):
    threading.Event().wait(3)
    ask(client, "unknown")


def traffic(key, model, direct_model=None):
    """Keeps a stream and another request in flight until SIGTERM. direct_model is asked at the Service llm."""
    stop, results = threading.Event(), []
    signal.signal(signal.SIGTERM, lambda *_: stop.set())

    def keep_calling(call, service, model):
        client = connect(key, service)
        while not stop.wait(0.05):
            try:
                # Without the gateway, a connection that is kept would stay with a replica that has begun to stop.
                call(client if service == "gateway" else connect(key, service), model, 40)
                results.append("answered")
            except Exception as error:
                results.append(f"lost: {error!r}")
            print(results[-1], flush=True)

    calls = [(stream, "gateway", model), (ask, "llm" if direct_model else "gateway", direct_model or model)]
    threads = [threading.Thread(target=keep_calling, args=arguments) for arguments in calls]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return {}


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
