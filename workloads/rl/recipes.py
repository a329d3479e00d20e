"""How each algorithm is set up. The figures start from those that the RL Baselines3 Zoo found for small tasks."""

from typing import Any, NamedTuple

from stable_baselines3 import A2C, DQN, PPO, SAC, TD3


class Recipe(NamedTuple):
    algorithm: Any
    # How many copies of the environment are played side by side.
    copies: int
    # The steps between two evaluations, and the most steps when rl.steps is not set.
    round_steps: int
    most_steps: int
    options: dict[str, Any]


SMALL_NETWORK = {"policy_kwargs": {"net_arch": [64, 64]}}
FROM_REPLAY = {"learning_rate": 1e-3, "buffer_size": 100_000, "learning_starts": 1000}
RECIPES = {
    "ppo": Recipe(
        PPO,
        8,
        4096,
        500_000,
        {"learning_rate": 1e-3, "n_steps": 64, "batch_size": 256, "gamma": 0.98, "gae_lambda": 0.8},
    ),
    "a2c": Recipe(A2C, 8, 5000, 500_000, {}),
    "dqn": Recipe(
        DQN,
        1,
        2048,
        200_000,
        FROM_REPLAY
        | {"batch_size": 64, "train_freq": 256, "gradient_steps": 128, "target_update_interval": 10}
        | {"learning_rate": 2.3e-3, "policy_kwargs": {"net_arch": [256, 256]}},
    ),
    "sac": Recipe(SAC, 1, 1000, 30_000, FROM_REPLAY | SMALL_NETWORK),
    "td3": Recipe(TD3, 1, 1000, 30_000, FROM_REPLAY | SMALL_NETWORK | {"gamma": 0.98}),
}
# With actions that are numbers, PPO needs longer rollouts, and noise that lasts for several steps.
PPO_CONTINUOUS = {
    "n_steps": 512,
    "batch_size": 128,
    "gamma": 0.9,
    "gae_lambda": 0.95,
    "use_sde": True,
    "sde_sample_freq": 4,
}
