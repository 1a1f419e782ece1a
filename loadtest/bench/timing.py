"""Repeats, medians, and waiting for a quiet machine."""

import statistics
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")

# Runs some work and says how many seconds it took, by some clock.
Stopwatch = Callable[[Callable[[], object]], float]


def wall_seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def repeat(measure: Callable[[], T], at_least: int = 1) -> list[T]:
    """Measures up to 15 times, stopping sooner if that has taken 60 ms."""
    deadline = time.monotonic() + 0.06
    results: list[T] = []
    while len(results) < at_least or (len(results) < 15 and time.monotonic() < deadline):
        results.append(measure())
    return results


def sample(measure: Callable[[], float], at_least: int = 1) -> float:
    # Of two, the lower: the first may have had to wake its threads.
    return statistics.median_low(repeat(measure, at_least))


def paired_ratio(numerators: Iterable[float], denominators: Iterable[float]) -> float:
    """The median of one ratio for each round. Dividing within each round cancels drift."""
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


def settle(cpu_seconds: Callable[[], float]) -> None:
    """Waits, for a second at most, until a CPU clock stands still.

    OpenBLAS and OpenMP workers spin for up to a tenth of a second after their work, and would
    take cores from whoever is timed next.
    """
    interval = 0.01
    for _ in range(100):
        before = cpu_seconds()
        time.sleep(interval)
        if cpu_seconds() - before < interval / 10:
            return
