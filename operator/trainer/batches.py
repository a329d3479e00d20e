"""The order of the rows: each step gets a random draw, sorted by length so that its passes hold little padding.

Putting rows of similar length in the same step would need even less padding, but ends at a higher held-out loss.
"""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass


@dataclass
class SortedSteps:
    """The order depends only on the seed and the epoch, so that a resumed run takes the same rows."""

    lengths: list[int]
    rows_per_step: int
    seed: int
    epoch: Callable[[], int]

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[int]:
        order = random.Random(f"{self.seed}/{self.epoch()}").sample(range(len(self)), len(self))
        for start in range(0, len(order), self.rows_per_step):
            yield from sorted(order[start : start + self.rows_per_step], key=self.lengths.__getitem__, reverse=True)
