"""Times functions in interleaved rounds, so that a drifting clock or a busy neighbour meets all alike."""

import statistics
import time
from collections.abc import Callable, Mapping

WARM_UP_CALLS = 2
LEAST_CALLS = 3
PAUSE_SECONDS = 0.02
MOST_PAUSES = 100


def wait_until_idle() -> None:
    """Thread pools spin for a while after a call, on the cores that the next contestant needs."""
    for _ in range(MOST_PAUSES):
        before = time.process_time()
        time.sleep(PAUSE_SECONDS)
        if time.process_time() - before < PAUSE_SECONDS / 10:
            return
    raise RuntimeError("some thread never stops spinning, so the times would be unfair")


def median_ms(call: Callable[[], object], seconds: float) -> float:
    for _ in range(WARM_UP_CALLS):
        call()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < LEAST_CALLS or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def race(calls: Mapping[str, Callable[[], object]], rounds: int, seconds: float) -> dict[str, list[float]]:
    """Each contestant's median milliseconds in each round. They take turns at going first."""
    names = list(calls)
    times: dict[str, list[float]] = {name: [] for name in names}
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            wait_until_idle()
            times[name].append(median_ms(calls[name], seconds))
    return times


def ratios(numerators: list[float], denominators: list[float]) -> list[float]:
    return [a / b for a, b in zip(numerators, denominators, strict=True)]


def with_spread(values: list[float], style: str = ".2f") -> str:
    """The median, and the quartiles in brackets."""
    low, median, high = statistics.quantiles(values, n=4, method="inclusive")
    return f"{median:{style}} ({low:{style}} to {high:{style}})"
