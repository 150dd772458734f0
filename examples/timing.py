"""Times functions in interleaved rounds, so that a drifting clock or a busy machine affects all alike."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping

ByRound = dict[str, list[float]]

WARM_UP_CALLS = 2
MIN_CALLS = 3
PAUSE_SECONDS = 0.02
MAX_PAUSES = 100


def wait_until_idle() -> None:
    """Thread pools spin for a while after a call, on the cores that the next function needs."""
    for _ in range(MAX_PAUSES):
        before = time.process_time()
        time.sleep(PAUSE_SECONDS)
        if time.process_time() - before < PAUSE_SECONDS / 10:
            return
    raise RuntimeError("some thread never stops spinning, so the times would be unfair")


def take_turn(
    call: Callable[[], object],
    seconds: float,
    warm_up_calls: int = WARM_UP_CALLS,
    min_calls: int = MIN_CALLS,
) -> tuple[float, float]:
    """The median milliseconds of a call, and how many cores were busy on average."""
    for _ in range(warm_up_calls):
        call()
    times: list[float] = []
    began, used = time.perf_counter(), time.process_time()
    while len(times) < min_calls or time.perf_counter() < began + seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times), (time.process_time() - used) / (time.perf_counter() - began)


def interleaved_order(names: list[str], rounds: int) -> Iterator[str]:
    """Yields each name once a round. The order rotates, so that each goes first equally often."""
    for number in range(rounds):
        first = number % len(names)
        yield from names[first:] + names[:first]


def time_interleaved(
    calls: Mapping[str, Callable[[], object]], rounds: int, seconds: float, min_calls: int = MIN_CALLS
) -> tuple[ByRound, ByRound]:
    """Each function's milliseconds and busy cores in each round."""
    names = list(calls)
    times: ByRound = {name: [] for name in names}
    cores: ByRound = {name: [] for name in names}
    for name in interleaved_order(names, rounds):
        wait_until_idle()
        ms, busy = take_turn(calls[name], seconds, min(WARM_UP_CALLS, min_calls), min_calls)
        times[name].append(ms)
        cores[name].append(busy)
    return times, cores


def ratios(numerators: list[float], denominators: list[float]) -> list[float]:
    return [a / b for a, b in zip(numerators, denominators, strict=True)]


def with_spread(values: list[float], style: str = ".2f") -> str:
    """The median, and the quartiles in brackets."""
    low, median, high = statistics.quantiles(values, n=4, method="inclusive")
    return f"{median:{style}} ({low:{style}} to {high:{style}})"
