"""What is to be learnt: a Gymnasium environment, an algorithm, and for how long."""

import json
import math
import sys
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise

from recipes import PPO_CONTINUOUS, RECIPES
from store import Best, Progress

# For an environment that sets no limit of its own, where a poor policy could play one episode for ever.
MAX_EPISODE_STEPS = 1000
LARGEST_NUMBER = 1e6


class Task:
    def __init__(self, name: str, algorithm: str, steps: int, seed: int) -> None:
        """With 0 steps, learning stops when the environment counts as solved, or at the recipe's limit."""
        try:
            environment = gymnasium.make(name)
        except (gymnasium.error.Error, ImportError) as error:
            sys.exit(f"rl.environment {name} can't be made: {error}")
        self.name, self.recipe, self.seed = name, RECIPES[algorithm], seed
        self.observations, self.actions = environment.observation_space, environment.action_space
        if not isinstance(self.observations, Box | Discrete):
            sys.exit(f"rl.environment {name} has observations of {self.observations}; the agent takes Box or Discrete")
        self.steps = steps or self.recipe.most_steps
        self.episode_steps = environment.spec.max_episode_steps or MAX_EPISODE_STEPS
        threshold = environment.spec.reward_threshold
        self.good_enough = math.inf if steps or threshold is None else threshold

    def is_done(self, progress: Progress, best: Best) -> bool:
        return bool(progress.steps >= self.steps or best.mean_return >= self.good_enough)

    def environments(self, copies: int) -> Any:
        return make_vec_env(lambda: gymnasium.make(self.name, max_episode_steps=self.episode_steps), copies)

    def new_model(self) -> Any:
        options, algorithm = self.recipe.options, self.recipe.algorithm
        if isinstance(self.actions, Box) and algorithm.__name__ == "PPO":
            options = options | PPO_CONTINUOUS
        if isinstance(self.actions, Box) and algorithm.__name__ == "TD3":
            options = options | {
                "action_noise": NormalActionNoise(*np.multiply.outer([0, 0.1], np.ones(self.actions.shape)))
            }
        return algorithm("MlpPolicy", self.environments(self.recipe.copies), seed=self.seed, **options)

    def example_observation(self) -> Any:
        """Returns one that read_observation accepts, as JSON."""
        if isinstance(self.observations, Discrete):
            return int(self.observations.start)
        return np.clip(0, self.observations.low, self.observations.high).astype(float).tolist()

    def read_observation(self, given: Any) -> Any:
        """Takes JSON in which every number is a float. A ValueError says what is expected."""
        if isinstance(self.observations, Discrete):
            first, last = self.observations.start, self.observations.start + self.observations.n - 1
            if not isinstance(given, float) or not given.is_integer() or not first <= given <= last:
                raise ValueError(f"observation must be a whole number from {first} to {last} for {self.name}")
            return np.array(int(given))
        shape = self.observations.shape
        expected = f"a list of {'lists of '.join(f'{size} ' for size in shape)}numbers (shape {list(shape)})"

        def check(value: Any, sizes: tuple[int, ...]) -> None:
            if sizes and isinstance(value, list) and len(value) == sizes[0]:
                for item in value:
                    check(item, sizes[1:])
            elif sizes or isinstance(value, list):
                raise ValueError(f"observation must be {expected} for {self.name}")
            elif not isinstance(value, float) or not abs(value) <= LARGEST_NUMBER:
                raise ValueError(f"observation holds {json.dumps(value)}; it must be {expected}, from -1e6 to 1e6")

        check(given, shape)
        return np.array(given, self.observations.dtype)
