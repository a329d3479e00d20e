"""The agent as its pod runs it: one process, reached over HTTP."""

import http.client
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SOURCE = Path(__file__).parents[1]


class Agent:
    def __init__(self, home, *arguments, environment=()):
        self.scratch = tempfile.mkdtemp(dir=home.parent)
        # Like the pod's user, this one has no home.
        own = {"HOST": "127.0.0.1", "PORT": "0", "HOME": os.devnull, "CUDA_VISIBLE_DEVICES": "", "TMPDIR": self.scratch}
        own |= {"HOSTNAME": Path(self.scratch).name, "PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": "1"} | dict(
            environment
        )
        self.log = Path(self.scratch, "log")
        with self.log.open("w") as log:
            command = [sys.executable, SOURCE / "agent.py", "--home", home, *arguments]
            self.process = subprocess.Popen(command, env=os.environ | own, stdout=log, stderr=log)
        self.wait_until(lambda: "\n" in self.log.read_text())
        self.port = int(self.log.read_text().split()[3])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.scratch)

    def stop(self):
        self.process.terminate()
        # Not -15: process 1 dies only if it handles the signal itself.
        assert self.process.wait(30) == 0, self.log.read_text()

    def wait_until(self, condition):
        deadline = time.monotonic() + 600
        while not condition():
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.1)
        return self

    def ready(self):
        return self.wait_until(lambda: self.request("GET", "/ready")[0] == 200)

    def done(self):
        return self.wait_until(lambda: self.metrics()["rl_solved"])

    def request(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)
        connection.request(method, path, body, headers or {})
        with connection.getresponse() as response:
            return response.status, response.read().decode()

    def act(self, observation):
        return json.loads(self.request("POST", "/act", json.dumps({"observation": observation}))[1])

    def metrics(self):
        lines = self.request("GET", "/metrics")[1].splitlines()
        return {line.split()[0]: float(line.split()[1]) for line in lines if not line.startswith("#")}
