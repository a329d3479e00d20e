"""Runs one measurement apart from the others, and judges its figure."""

import math
import pkgutil
import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any


def with_peak_memory(function: str, *args: Any) -> tuple[Any, ...]:
    results = pkgutil.resolve_name(f"trainer.bench.{function}")(*args)
    peaks = (resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return (*results, max(peaks) / 1024)


def in_own_process(function: str, *args: Any) -> tuple[Any, ...]:
    """Returns the results of MODULE:FUNCTION, and after them the most MiB that its process, or any child, held."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(with_peak_memory, function, *args).result()


def judge(what: str, ratio: float, least: float = 0, most: float = math.inf) -> bool:
    met, target = least <= ratio <= most, f"at least {least}" if least else f"at most {most}"
    print(f"{what}: {ratio:.3f}; target {target}: {'met' if met else 'MISSED'}", flush=True)
    return met
