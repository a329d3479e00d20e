"""The order of the rows: each step gets a random draw, sorted by length so that its passes hold little padding.

Putting rows of similar length in the same step would need even less padding, but ends at a higher held-out loss.
"""

import random
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice


def shuffled(count: int, seed: int, epoch: int) -> Iterator[int]:
    """Gives the order of random.sample, which stored checkpoints count on, in four bytes a row where that takes 50."""
    generator, pool = random.Random(f"{seed}/{epoch}"), array("I", range(count))
    for left in range(count, 0, -1):
        place = generator.randrange(left)
        yield pool[place]
        pool[place] = pool[left - 1]


@dataclass
class SortedSteps:
    """The order depends only on the seed and the epoch, so that a resumed run takes the same rows."""

    lengths: Sequence[int]
    rows_per_step: int
    seed: int
    epoch: Callable[[], int]

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[int]:
        order = shuffled(len(self), self.seed, self.epoch())
        while step := list(islice(order, self.rows_per_step)):
            yield from sorted(step, key=self.lengths.__getitem__, reverse=True)


@dataclass
class RepeatedSteps:
    """GRPO's order: each row once for every answer that is drawn, and each step once for every pass.

    TRL's own sampler starts again from the first epoch's order when a run resumes, and drops an epoch's last rows.
    """

    rows: int
    rows_per_step: int
    answers: int
    passes: int
    seed: int
    epoch: Callable[[], int]

    def __len__(self) -> int:
        return -(-self.rows // self.rows_per_step) * self.rows_per_step * self.answers * self.passes

    def __iter__(self) -> Iterator[int]:
        order = shuffled(self.rows, self.seed, self.epoch())
        while step := list(islice(order, self.rows_per_step)):
            # Every step must be full, so a short last one takes some of its rows twice.
            filled = islice(cycle(step), self.rows_per_step)
            yield from [row for row in filled for _ in range(self.answers)] * self.passes
