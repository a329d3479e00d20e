"""One replica of the agent. Each serves the best policy on the volume, and the oldest also learns."""

import threading
from typing import Any

from learner import Learner
from store import Best, Progress, Store
from task import Task

# Each look costs a few requests to a bucket. They end when learning does.
LOOK_SECONDS = 5


class Replica:
    def __init__(self, task: Task, store: Store) -> None:
        self.task, self.store = task, store
        self.stopping = threading.Event()
        self.best: Best | None = None
        self.policy: Any = None
        self.saved_progress = Progress()
        self.learner: Learner | None = None
        self.leads = self.done = False
        self.looking = threading.Lock()

    @property
    def progress(self) -> Progress:
        return learner.progress if (learner := self.learner) else self.saved_progress

    def act(self, observation: Any) -> Any:
        return self.policy.predict(self.task.read_observation(observation), deterministic=True)[0].tolist()

    def look(self) -> None:
        """Takes up a better policy from the volume, and finds out whether this replica is the one to learn."""
        with self.looking:
            try:
                # The progress is read first. If it says that learning is over, the policy read after it is the last.
                self.saved_progress = self.store.progress()
                if (policies := self.store.policies()) and policies[-1] != self.best:
                    self.policy = self.task.recipe.algorithm.load(policies[-1].path, device="cpu", seed=None).policy
                    self.best = policies[-1]
                if self.best and self.task.is_done(self.saved_progress, self.best) and not self.learner:
                    self.done = True
                elif not self.stopping.is_set():
                    self.leads = self.store.is_oldest_replica()
            # The learner may have just replaced the file, or the volume may be down. The policy in memory still serves.
            except OSError as error:
                print(f"note: the volume could not be read ({error})", flush=True)

    def keep_looking(self) -> None:
        while not self.done and not self.stopping.wait(LOOK_SECONDS if self.policy else 0.5):
            self.look()

    def run(self) -> None:
        """Returns once it has been told to stop, and has saved what it learnt."""
        self.look()
        threading.Thread(target=self.keep_looking, daemon=True).start()
        while not self.done and not self.stopping.wait(0.2):
            if self.leads:
                self.learn()
        with self.looking:
            self.store.leave()
        if self.best and self.done:
            print(f"learning is over; serving a policy with a mean return of {self.best.mean_return:g}", flush=True)
        self.stopping.wait()

    def learn(self) -> None:
        try:
            self.learner = Learner(self.task, self.store)
            self.learner.learn(lambda: self.leads and not self.stopping.is_set())
        except OSError as error:
            print(f"note: the volume failed ({error}); learning goes on from the last checkpoint", flush=True)
            self.stopping.wait(LOOK_SECONDS)
        self.saved_progress, self.learner = self.progress, None
        self.look()
