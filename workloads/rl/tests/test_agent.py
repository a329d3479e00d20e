"""The default agent, on CartPole."""

import json
import math
import random
import socket

import psutil
import pytest

from agents import Agent


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    with Agent(tmp_path_factory.mktemp("volume") / "rl") as agent:
        yield agent.ready()
        agent.stop()


@pytest.fixture(scope="module")
def solved(agent):
    return agent.done()


def play(agent, generator):
    """One episode on the test's own CartPole, so that the agent is not its own judge."""
    x, speed, angle, spin = (generator.uniform(-0.05, 0.05) for _ in range(4))
    for step in range(1, 501):
        _, reply = agent.request("POST", "/act", json.dumps({"observation": [x, speed, angle, spin]}))
        force = 10 if json.loads(reply)["action"] else -10
        sin, cos = math.sin(angle), math.cos(angle)
        swing = (9.8 * sin + cos * (-force - 0.05 * spin**2 * sin) / 1.1) / (0.5 * (4 / 3 - 0.1 * cos**2 / 1.1))
        acceleration = (force + 0.05 * (spin**2 * sin - swing * cos)) / 1.1
        x, speed, angle, spin = x + 0.02 * speed, speed + 0.02 * acceleration, angle + 0.02 * spin, spin + 0.02 * swing
        if abs(x) > 2.4 or abs(angle) > math.radians(12):
            return step
    return 500


def test_it_is_healthy_before_it_is_ready_and_exits_on_sigterm(home):
    with Agent(home) as agent:
        assert agent.request("GET", "/healthz") == (200, "ok\n")
        assert agent.request("GET", "/ready")[0] == agent.request("GET", "/example")[0] == 503
        assert agent.metrics() == {"rl_mean_return": 0, "rl_solved": 0, "rl_episodes_total": 0, "rl_steps_total": 0}
        agent.stop()


def test_it_learns_cartpole(solved):
    assert solved.metrics()["rl_mean_return"] >= 475
    generator = random.Random(0)
    assert sum(play(solved, generator) for _ in range(4)) / 4 >= 400


def test_it_rests_once_it_has_learnt(solved):
    process = psutil.Process(solved.process.pid)
    assert process.cpu_percent(interval=1) < 5
    assert process.memory_info().rss < 2**30


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("", "not JSON"),
        (b"\xff\xfe\xff", "not JSON"),
        ("[" * 4000, "not JSON"),
        ("[0, 0, 0, 0]", "a list of 4 numbers"),
        ('{"observation": [0, 0, 0]}', "a list of 4 numbers"),
        ('{"observation": [0, 0, 0, "1"]}', 'holds "1"'),
        ('{"observation": [0, 0, 0, true]}', "holds true"),
        ('{"observation": [0, 0, 0, NaN]}', "holds NaN"),
        ('{"observation": [0, 0, 0, 1e300]}', "holds 1e+300"),
    ],
    ids=range(9),
)
def test_a_bad_body_gets_a_400_that_says_why(agent, body, why):
    status, reply = agent.request("POST", "/act", body)
    assert status == 400
    assert why in json.loads(reply)["error"]


@pytest.mark.parametrize(("length", "status"), [("1000000000", 413), ("-1", 411)])
def test_a_body_that_is_too_long_is_refused_unread(agent, length, status):
    assert agent.request("POST", "/act", headers={"Content-Length": length})[0] == status


def test_a_stalled_client_blocks_no_one(agent):
    with socket.create_connection(("127.0.0.1", agent.port)) as stalled:
        stalled.sendall(b"POST /act HTTP/1.1\r\nContent-Length: 100\r\n\r\n{")
        assert agent.request("GET", "/healthz")[0] == 200
