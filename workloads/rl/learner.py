"""Learns in rounds. After each it evaluates the policy, and saves it if it is the best so far."""

import time
from collections.abc import Callable
from typing import Any

from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import Logger

from store import Progress, Store
from task import Task

EVALUATION_EPISODES = 30
CHECKPOINT_SECONDS = 30


class Learner:
    def __init__(self, task: Task, store: Store) -> None:
        self.task, self.store = task, store
        self.episodes, self.saved_at = store.progress().episodes, time.monotonic()
        self.trial = task.environments(EVALUATION_EPISODES)
        if checkpoints := store.checkpoints():
            environments = task.environments(task.recipe.copies)
            self.model = task.recipe.algorithm.load(checkpoints[-1].with_suffix(".zip"), environments)
            if hasattr(self.model, "load_replay_buffer"):
                self.model.load_replay_buffer(checkpoints[-1].with_suffix(".pkl"))
            # With the first seed, it would play the same episodes again.
            self.model.set_random_seed(task.seed + self.model.num_timesteps)
            print(f"going on from step {self.model.num_timesteps}", flush=True)
        else:
            self.model = task.new_model()
        # By default, each call of learn() would make a folder for logs.
        self.model.set_logger(Logger(None, []))

    @property
    def progress(self) -> Progress:
        return Progress(self.model.num_timesteps, self.episodes)

    def learn(self, goes_on: Callable[[], bool]) -> None:
        """Learns until the task is done, or goes_on(), which is asked at each step, says no."""
        next_round = self.model.num_timesteps

        def on_step(variables: dict[str, Any], _: Any) -> bool:
            nonlocal next_round
            self.episodes += int(sum(variables["dones"]))
            if self.model.num_timesteps >= next_round:
                next_round = self.model.num_timesteps + self.task.recipe.round_steps
                self.evaluate()
                if self.task.is_done(self.progress, self.store.policies()[-1]):
                    return False
            if time.monotonic() - self.saved_at >= CHECKPOINT_SECONDS:
                self.save()
            return goes_on()

        # One call covers all the steps that are left, because DQN explores less as it nears their end.
        self.model.learn(self.task.steps - self.model.num_timesteps, on_step, reset_num_timesteps=False)
        if self.model.num_timesteps >= self.task.steps:
            self.evaluate()
        self.save()

    def evaluate(self) -> None:
        # Every policy plays the same episodes, so that a higher return means a better policy, and not better luck.
        self.trial.seed(self.task.seed + 10**6)
        mean_return = round(float(evaluate_policy(self.model, self.trial, EVALUATION_EPISODES)[0]), 3)
        is_best = all(mean_return > saved.mean_return for saved in self.store.policies())
        if is_best:
            self.store.add_policy(mean_return, self.model.save)
            self.save()
        remark = ", the best so far" if is_best else ""
        print(
            f"step {self.model.num_timesteps} on {self.model.device}: mean return {mean_return:g}{remark}", flush=True
        )

    def save(self) -> None:
        replay = {".pkl": self.model.save_replay_buffer} if hasattr(self.model, "save_replay_buffer") else {}
        self.store.add_checkpoint(self.progress, {".zip": self.model.save} | replay)
        self.saved_at = time.monotonic()
