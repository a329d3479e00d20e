"""Picks the way in which a run fits its GPUs, or refuses it and names the shapes of run that would fit."""

import math
from collections.abc import Iterator

from trainer.report import Failure
from trainer.settings import Settings, world_size
from trainer.strategies.memory import ModelShape, Way, first_that_fits, ways

METHODS = ["full", "lora", "qlora"]
# A card has a little less memory than its nominal size, so advice that needed all of it would be refused again.
NOMINAL_SHARE = 0.9


def sizes(limits: dict[str, int]) -> Iterator[tuple[int, int]]:
    """Yields the GPUs on a node and the nodes that a pool can give, the fewest first. A node is filled first."""
    yield from ((gpus, 1) for gpus in range(1, limits["gpus"] + 1))
    yield from ((limits["gpus"], nodes) for nodes in range(2, limits["nodes"] + 1))


def smallest_run(shape: ModelShape, settings: Settings, method: str, sharding: str, memory_gib: float) -> str | None:
    """Describes the smallest change of pool, GPUs and nodes with which the method fits."""
    others = sorted((gib, name) for name, gib in settings.pool_memory_gib.items() if name != settings.pool)
    for gib, pool in [(memory_gib, settings.pool), *others]:
        for gpus, nodes in sizes(settings.limits_of(pool)):
            if way := first_that_fits(shape, ways(method, gpus * nodes, "auto"), NOMINAL_SHARE * gib):
                changes = {
                    f"pool {pool}": pool != settings.pool,
                    f"method {method}": method != settings.method,
                    f"gpus {gpus}": gpus != settings.gpus,
                    f"nodes {nodes}": nodes != settings.document.get("nodes", 1),
                    "sharding auto": sharding not in ("auto", way.strategy.name),
                }
                described = ", ".join(text for text, changed in changes.items() if changed)
                return f"{described} ({shape.least_gib(way):.1f} GiB)"
    return None


def advice(shape: ModelShape, settings: Settings, sharding: str, memory_gib: float) -> list[str]:
    methods = METHODS[METHODS.index(settings.method) :]
    options = [text for method in methods if (text := smallest_run(shape, settings, method, sharding, memory_gib))]
    own = ways(settings.method, world_size(), sharding)
    lengths = [] if shape.objective.generates else [2**power for power in range(20, 7, -1)]
    if shorter := next((n for n in lengths if first_that_fits(shape, own, NOMINAL_SHARE * memory_gib, n)), None):
        options.append(f"maxLength {shorter} with longRows cut")
    if shape.smallest_pass > 2 or shape.answers_at_once:
        options.append("perhaps a lower batchSize")
    least = math.ceil(shape.least_gib(ways("qlora", 1, "auto")[0]) / NOMINAL_SHARE)
    return options or [f"a smaller model, more GPUs than the stack can give, or method qlora on a GPU of {least} GiB"]


def choose_way(shape: ModelShape, settings: Settings, sharding: str, memory_gib: float) -> Way:
    candidates = ways(settings.method, world_size(), sharding)
    if way := first_that_fits(shape, candidates, memory_gib):
        return way
    needed = math.ceil(10 * min(map(shape.least_gib, candidates))) / 10
    raise Failure(
        "ModelTooLarge",
        f"the model ({shape.weights / 1e9:.1f} billion weights) needs about {needed:.1f} GiB on each of "
        f"{world_size()} GPU(s) with method {settings.method}, and those of pool {settings.pool} have "
        f"{memory_gib:.1f}. What would fit: {'; or '.join(advice(shape, settings, sharding, memory_gib))}",
    )
