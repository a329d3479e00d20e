"""Makes a TRL trainer take the examples that an objective has already tokenized."""

from typing import Any

from trainer.objectives.batches import SortedSteps
from trainer.settings import world_size


class EvaluationStopped(Exception):
    """Interrupts an evaluation, which can take longer than the time that a pod is given to stop."""


class PreparedDataMixin:
    """Makes a TRL trainer use our examples, which are already tokenized, in our order."""

    # The number of tokens in each training example.
    lengths: Any
    encoder: Any

    def _prepare_dataset(self, dataset: Any, *_: Any) -> Any:
        return dataset

    def _get_train_sampler(self: Any, *_: Any) -> Any:
        rows_per_step = self.args.train_batch_size * self.args.gradient_accumulation_steps * world_size()
        return SortedSteps(self.lengths, rows_per_step, self.args.seed, self.current_epoch)

    def current_epoch(self: Any) -> int:
        return int(self.state.epoch or 0)

    def evaluate(self, *args: Any, **options: Any) -> Any:
        try:
            return super().evaluate(*args, **options)  # type: ignore[misc]
        except EvaluationStopped:
            return {}

    def create_model_card(self, **_: Any) -> None:
        """Does nothing. TRL would write a card before each checkpoint, and import every installed tracker to do so."""


def with_prepared_data(trl_class: Any) -> Any:
    return type(trl_class.__name__, (PreparedDataMixin, trl_class), {})
