"""Tells apart libraries of ours that are a percent from each other.

A shared machine's speed changes within a second, so their turns are single runs, in one process.
"""

import random
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean, median

from job import BenchError
from library import Session
from network import relative_error
from race import ByRound, ratios, wait_until_idle
from sample import load_sample
from tables import is_right


def time_runs(runs: Mapping[str, Callable[[], None]], rounds: int, threads: int) -> ByRound:
    """In a new order each round. An untimed run before each gives it the caches."""
    times: ByRound = {name: [] for name in runs}
    shuffler = random.Random(0)
    for _ in range(rounds):
        for name in shuffler.sample(list(runs), len(runs)):
            if threads > 1:
                wait_until_idle()
            runs[name]()
            start = time.perf_counter()
            runs[name]()
            times[name].append(time.perf_counter() - start)
    return times


def heat(libraries: dict[str, Path], threads: int, sample: Path, rounds: int) -> dict[str, float]:
    """Each one's time over its round's mean: the median over the rounds. Their outputs must be right."""
    inputs, expected = load_sample(sample)
    with ExitStack() as stack:
        sessions = {
            name: stack.enter_context(Session(path, threads, inputs.values(), expected.values()))
            for name, path in libraries.items()
        }
        times = time_runs({name: session.run for name, session in sessions.items()}, rounds, threads)
        for name, session in sessions.items():
            error = max(map(relative_error, session.outputs, expected.values()))
            if not is_right(error):
                raise BenchError(f"{libraries[name]} is off by {error:.1e}")
    # A round's median would be one of its times, and would pull all those near the middle to exactly 1.
    paces = [geometric_mean(of_round) for of_round in zip(*times.values(), strict=True)]
    return {name: median(ratios(own, paces)) for name, own in times.items()}
