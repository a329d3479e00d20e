"""The order of the rows: each step gets a random draw, sorted by length so that its passes hold little padding.

Drawing whole steps of like length would pad less still, but it biases the steps and ends at a higher held-out loss.
"""

import random
from collections.abc import Callable, Iterator


class SortedSteps:
    """Depends on the seed and the epoch alone, so that a resumed run takes the same rows."""

    def __init__(self, lengths: list[int], rows_per_step: int, seed: int, epoch: Callable[[], int]) -> None:
        self.lengths = lengths
        self.rows_per_step = rows_per_step
        self.seed = seed
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[int]:
        order = random.Random(f"{self.seed}/{self.epoch()}").sample(range(len(self)), len(self))
        for start in range(0, len(order), self.rows_per_step):
            yield from sorted(order[start : start + self.rows_per_step], key=self.lengths.__getitem__, reverse=True)
