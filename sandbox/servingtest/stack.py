"""The stack that the sandbox's shell points at, as its administrator and its teams' members use it."""

import json
import os
import re
import subprocess
import threading
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import anthropic
import httpx
import openai

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MAIN, TEAMS = "llm", ("research", "vision")
# A run with this command trains nothing. Its result is a folder that the test has put on the volume.
REPORT_FOLDER = """printf '{"reason": "Succeeded", "output": "%s"}' "$0" >/dev/termination-log"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def kubectl(*words, namespace=MAIN, **options):
    """In a team's namespace it has only a member's rights."""
    rights = [] if namespace == MAIN else [f"--as={namespace}@example.com"]
    return run("kubectl", "--namespace", namespace, *rights, *words, **options)


def token_of(namespace):
    return kubectl("create", "token", "default", "--audience=gateway", namespace=namespace).strip()


def configure(values):
    pairs = [word for key, value in values.items() for word in ("--plaintext", f"{key}={value}")]
    run("pulumi", "config", "set-all", "--path", *pairs)


def update(values=None):
    if values:
        configure(values)
    run("pulumi", "up", "--yes", "--skip-preview")


@cache
def volume(namespace):
    return Path(".sandbox/volumes", json.loads(run("pulumi", "stack", "output", "model_buckets", "--json"))[namespace])


def eventually(look, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, kubectl("get", "pods") + kubectl("get", "mt", "--all-namespaces")
        time.sleep(0.5)
    return found


class Run:
    def __init__(self, name, namespace=MAIN):
        self.name, self.namespace, self.lasting_id = name, namespace, f"ft:{namespace}:{name}"

    def create(self, **spec):
        kind = {"apiVersion": "myorg.example.com/v1", "kind": "ModelTuning", "metadata": {"name": self.name}}
        manifest = kind | {"spec": {"baseModel": SMOL, "dataSetName": "my-dataset", "gpus": 0} | spec}
        kubectl("create", "--filename=-", namespace=self.namespace, input=json.dumps(manifest))
        return self

    def create_with_result(self, folder, **spec):
        return self.create(command=["sh", "-c", REPORT_FOLDER, folder], **spec)

    def serve_as(self, name):
        self.change(serveAs=name)

    def uid(self):
        return kubectl("get", "mt", self.name, "--output=jsonpath={.metadata.uid}", namespace=self.namespace)

    def change(self, **spec):
        patch = json.dumps({"spec": spec})
        kubectl("patch", "mt", self.name, "--type=merge", "--patch", patch, namespace=self.namespace)

    def status(self):
        return json.loads(kubectl("get", "mt", self.name, "--output=json", namespace=self.namespace)).get("status", {})

    def await_served(self, reason="Serving"):
        """Returns the message of the condition Served."""

        def look():
            status = self.status()
            assert status.get("state") != "Failed", status
            found = [c for c in status.get("conditions", []) if (c["type"], c["reason"]) == ("Served", reason)]
            return status.get("state") == "Succeeded" and found and found[0]["message"]

        return eventually(look)

    def delete(self):
        kubectl("delete", "mt", self.name, "--ignore-not-found", namespace=self.namespace)


def pods(app):
    return json.loads(kubectl("get", "pods", f"--selector=app.kubernetes.io/name={app}", "--output=json"))["items"]


def container(pod):
    return pod["status"]["containerStatuses"][0]


def await_rollout(app):
    kubectl("rollout", "status", f"deployment/{app}", "--timeout=8m")
    eventually(lambda: [pod for pod in [pods(app)] if len(pod) == 1 and container(pod[0])["ready"]])


def forward(target, *ports):
    return listening(["port-forward", target, *(f":{port}" for port in ports)], len(ports))


@contextmanager
def listening(words, ports=1):
    """Runs kubectl, and yields a URL on loopback for each port that it listens on."""
    command = ["kubectl", *words, "--address=127.0.0.1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            urls = ["http://" + re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())[0] for _ in range(ports)]
            threading.Thread(target=process.stdout.read, daemon=True).start()
            yield urls
        finally:
            process.kill()


class Endpoint:
    """The official clients. They never retry, so that every failed request shows."""

    def __init__(self, url, metrics_url=None, key="none"):
        self.url, self.metrics_url = url, metrics_url
        self.openai = openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0, timeout=400)
        self.anthropic = anthropic.Anthropic(base_url=url, api_key=key, max_retries=0, timeout=400)
        self.http = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=400)

    def signed_in(self, key):
        return Endpoint(self.url, self.metrics_url, key)

    def first_token(self, model, prompt="Route this ticket to a queue:"):
        """Returns the likeliest next token and its log-probability, which tell one adapter from another."""
        answer = self.openai.completions.create(model=model, prompt=prompt, max_tokens=1, temperature=0, logprobs=0)
        assert answer.model == model
        return answer.choices[0].text, answer.choices[0].logprobs.token_logprobs[0]

    def tokens(self):
        """Returns how many prompt and completion tokens this replica of the gateway has counted."""
        page = httpx.get(f"{self.metrics_url}/metrics").text
        lines = re.findall(r'^gateway_tokens_total\{.*kind="(\w+)".*\} (\S+)', page, re.MULTILINE)
        return [sum(float(count) for kind, count in lines if kind == wanted) for wanted in ("prompt", "completion")]


@contextmanager
def traffic(*calls):
    """Repeats each call on a thread of its own, from before the block until after it. No call may fail."""
    stop, results, failures = threading.Event(), [[] for _ in calls], []

    def repeat(call, answers):
        while not stop.wait(0.2):
            try:
                answers.append(call())
            except Exception as error:
                failures.append(error)

    def await_more():
        counts = [len(answers) for answers in results]
        eventually(lambda: failures or all(len(a) > count + 1 for a, count in zip(results, counts, strict=True)))

    threads = [threading.Thread(target=repeat, args=pair) for pair in zip(calls, results, strict=True)]
    for thread in threads:
        thread.start()
    try:
        await_more()
        yield results
        await_more()
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert not failures


def is_real():
    return {"vllm": True, "stand-in": False}[os.environ["SERVING_ENGINE"]]
