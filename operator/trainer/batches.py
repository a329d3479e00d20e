"""The order of the rows: random, but with rows of like length in a step, so that little of it is padding."""

import random
from collections.abc import Callable, Iterator

# Rows are sorted within this many steps. More would save little, and make every epoch's batches alike.
STEPS_SORTED_TOGETHER = 16


class LikeLengths:
    """Depends on the seed and the epoch alone. The sampler in transformers draws on the global generator,
    and so takes other rows after a resume."""

    def __init__(self, lengths: list[int], rows_per_step: int, seed: int, epoch: Callable[[], int]) -> None:
        self.lengths = lengths
        self.rows_per_step = rows_per_step
        self.seed = seed
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[int]:
        generator = random.Random(f"{self.seed}/{self.epoch()}")
        order = generator.sample(range(len(self)), len(self))
        size, window = self.rows_per_step, self.rows_per_step * STEPS_SORTED_TOGETHER
        whole = len(order) - len(order) % size
        steps = []
        for start in range(0, whole, window):
            rows = sorted(order[start : min(start + window, whole)], key=self.lengths.__getitem__)
            steps += [rows[first : first + size] for first in range(0, len(rows), size)]
        generator.shuffle(steps)
        for step in [*steps, order[whole:]]:
            yield from step
