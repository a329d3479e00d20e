"""Other environments and algorithms, restarts, and replicas."""

import re
import signal

import numpy as np
import pytest

from agents import SOURCE, Agent

OFFLINE = {"PIP_INDEX_URL": "http://127.0.0.1:1", "PIP_RETRIES": "0", "PIP_FIND_LINKS": ""}
# One step an episode: the nearer the action is to the number that was observed, the higher the reward.
OWN_ENVIRONMENT = """
import gymnasium
import numpy as np

class Echo(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.number = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.number, {}

    def step(self, action):
        return self.number, -abs(float(action[0] - self.number[0])), True, False, {}

gymnasium.register("Echo-v0", Echo)
"""


def returns_in(agent):
    return [float(found) for found in re.findall(r"step \d+ on cpu: mean return ([-\d.]+)", agent.log.read_text())]


def test_the_stack_offers_the_environments_that_gymnasium_can_make(wheels):
    import gymnasium

    table = (SOURCE.parents[1] / "settings" / "rl.go").read_text()
    offered = {name: flag == "true" for name, flag in re.findall(r'"([\w-]+)": (true|false)', table)}
    spaces, found = gymnasium.spaces, {}
    for name, spec in gymnasium.registry.items():
        if re.search("classic_control|toy_text", str(spec.entry_point)):
            environment = gymnasium.make(name)
            if isinstance(environment.observation_space, spaces.Box | spaces.Discrete):
                found[name] = isinstance(environment.action_space, spaces.Box)
    assert offered == found


def test_it_learns_a_continuous_environment_and_serves_its_best_policy(home):
    import gymnasium

    with Agent(home, "--environment=Pendulum-v1", "--steps=45000") as agent:
        assert agent.done().metrics()["rl_mean_return"] == pytest.approx(max(returns_in(agent)), abs=0.01)
        environment, total = gymnasium.make("Pendulum-v1"), 0
        for seed in range(3):
            observation, _ = environment.reset(seed=seed)
            for _ in range(200):
                observation, reward, *_ = environment.step(np.array(agent.act(observation.tolist())["action"]))
                total += reward / 3
        assert returns_in(agent)[0] < -1000 < -500 < total
        assert "a list of 3 numbers (shape [3]) for Pendulum-v1" in agent.act([0, 0, 0, 0])["error"]


@pytest.mark.parametrize("algorithm", ["sac", "td3"])
def test_a_users_own_environment_is_learnt_across_a_stop(home, algorithm):
    (home / "echo.py").write_text(OWN_ENVIRONMENT)
    arguments = ("--environment=echo:Echo-v0", f"--algorithm={algorithm}")
    with Agent(home, *arguments, "--steps=1100") as first:
        assert first.done().metrics()["rl_steps_total"] == 1100
    with Agent(home, *arguments, "--steps=1700") as second:
        assert second.done().metrics()["rl_episodes_total"] == 1700
        assert "going on from step 1100" in second.log.read_text()
        assert [second.act([x])["action"][0] for x in (-0.5, 0.5)] == pytest.approx([-0.5, 0.5], abs=0.2)


@pytest.mark.parametrize("algorithm", ["a2c", "dqn"])
def test_an_observation_can_be_one_whole_number(home, algorithm):
    with Agent(home, "--environment=FrozenLake-v1", f"--algorithm={algorithm}", "--steps=1500") as agent:
        assert agent.done().act(15)["action"] in range(4)
        assert agent.request("GET", "/example") == (200, '{"observation": 0}\n')
        for wrong in (16, 0.5, [3], "3"):
            assert "a whole number from 0 to 15" in agent.act(wrong)["error"]


def test_a_restart_needs_no_network_serves_at_once_and_learns_on(home):
    with Agent(home, "--steps=100000000") as first:
        first.wait_until(lambda: first.metrics()["rl_steps_total"] > 10000 and first.metrics()["rl_mean_return"] > 100)
        before = first.metrics()
        first.stop()
    with Agent(home, "--steps=100000000", environment=OFFLINE) as second:
        after = second.ready().metrics()
        assert all(after[name] >= before[name] for name in before), (before, after)
        second.wait_until(lambda: second.metrics()["rl_steps_total"] > after["rl_steps_total"] + 1000)


def test_replicas_serve_one_policy_and_one_takes_over_from_a_lost_one(home):
    arguments = ("--environment=Pendulum-v1", "--steps=20000")
    with Agent(home, *arguments) as older:
        # It is held still while the younger one starts, or it could finish first.
        older.ready().process.send_signal(signal.SIGSTOP)
        [sign] = home.glob("*/replicas/*")
        started, _, host = sign.name.split("_", 2)
        alive = sign.rename(sign.with_name(f"{started}_{10**19}_{host}"))
        with Agent(home, *arguments) as younger, Agent(home, *arguments) as youngest:
            assert younger.ready().act([1, 0, 0]) == youngest.ready().act([1, 0, 0])
            assert not returns_in(younger) + returns_in(youngest), "only the oldest learns"
            older.process.kill()
            alive.rename(sign)
            assert younger.done().metrics() == youngest.done().metrics()
            assert younger.act([0, 1, 2]) == youngest.act([0, 1, 2])
            assert bool(returns_in(younger)) != bool(returns_in(youngest))


def test_a_wheel_that_was_changed_on_the_volume_is_not_installed(home):
    [wheel] = home.glob("wheels/cloudpickle*")
    wheel.write_bytes(wheel.read_bytes() + b"\0")
    with Agent(home, environment=OFFLINE) as agent:
        assert agent.process.wait(120) == 1
        assert "set PIP_INDEX_URL in rl.env" in agent.log.read_text()
