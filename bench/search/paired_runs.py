"""Compares libraries of ours whose speeds differ by as little as a percent.

A shared machine's speed changes within a second. So the libraries are loaded into one process, and each
round times a single run of each.
"""

import random
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean, median

from bench.shared.programs import BenchError
from bench.shared.sample import load_sample
from library import Session
from network import TOLERANCE, relative_error
from timing import ByRound, ratios, wait_until_idle


def time_runs(runs: Mapping[str, Callable[[], None]], rounds: int, threads: int) -> ByRound:
    """Times each run once a round, in a new random order. An untimed run before it warms the caches."""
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


def relative_times(libraries: dict[str, Path], threads: int, sample: Path, rounds: int) -> dict[str, float]:
    """For each library, the median over the rounds of its time divided by the round's geometric mean.

    It is an error if a library's outputs are wrong.
    """
    inputs, expected = load_sample(sample)
    with ExitStack() as stack:
        sessions = {
            name: stack.enter_context(Session(path, threads, inputs.values(), expected.values()))
            for name, path in libraries.items()
        }
        times = time_runs({name: session.run for name, session in sessions.items()}, rounds, threads)
        for name, session in sessions.items():
            error = max(map(relative_error, session.outputs, expected.values()))
            if error > TOLERANCE:
                raise BenchError(f"{libraries[name]} is off by {error:.1e}")

    # Dividing by a round's median, which is one of its times, would pull the middle libraries to exactly 1.
    means = [geometric_mean(of_round) for of_round in zip(*times.values(), strict=True)]
    return {name: median(ratios(own, means)) for name, own in times.items()}
