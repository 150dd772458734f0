"""Replays requests on several engines, which take turns of a few requests each.

Each engine has a process, which is stopped outside its turn. A first pass checks every output, and lets each
engine prepare for every shape. It is not timed.
"""

import os
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from bench.shared.comparison import TURN_SECONDS, EngineFile, PausedProcess
from bench.shared.programs import BenchError, python_module
from bench.shared.results import Record
from bench.shared.sample import Tensors
from bench.traffic.errors import Check
from bench.traffic.feeds import save_feeds
from library import Array
from timing import interleaved_order

# A turn starts with cold caches and sleeping threads. If the request before it takes less than this, it is
# run again first, untimed. After a longer one the difference is small.
MAX_LEAD_IN_SECONDS = 0.03
STOP_SECONDS = 0.002  # for a stopped process to leave the cores


class Replayer(PausedProcess):
    """Starts replay_process.py for one engine, and gathers its record."""

    def __init__(self, name: str, entry: EngineFile, threads: int, feeds: Path) -> None:
        self.name, self.outputs = name, feeds.with_name(f"{name}.npz")
        self.record: Record = {"errors": [], "times": []}
        words = [entry.engine, entry.file, threads, feeds, self.outputs]
        command = [*python_module("bench.traffic.replay_process"), *map(str, words)]
        super().__init__(command, feeds.with_name(f"{name}.log"), STOP_SECONDS)

    def answer(self) -> Record:
        try:
            return super().answer()
        except BenchError as error:
            raise BenchError(f"{self.name}: {error}") from None

    def check(self, number: int) -> tuple[list[Array], float]:
        """The request's outputs, and the seconds that it took."""
        seconds = self.ask(f"check {number}")["seconds"]
        with np.load(self.outputs) as file:
            outputs = list(file.values())
        self.outputs.unlink()
        return outputs, seconds


def check_all(engines: list[Replayer], count: int, check: Check) -> list[float]:
    """Compares the engines with the first of them. Returns each request's seconds in the fastest."""
    durations = []
    for number in range(count):
        expected, seconds = engines[0].check(number)
        engines[0].record["errors"].append(0.0)
        for engine in engines[1:]:
            actual, own_seconds = engine.check(number)
            engine.record["errors"].append(check.error(actual, expected))
            seconds = min(seconds, own_seconds)
        durations.append(seconds)
    return durations


def split_into_turns(durations: list[float]) -> list[list[int]]:
    turns: list[list[int]] = [[]]
    for number in range(len(durations)):
        if sum(durations[earlier] for earlier in turns[-1]) >= TURN_SECONDS:
            turns.append([])
        turns[-1].append(number)
    return turns


def time_all(engines: dict[str, Replayer], durations: list[float], rounds: int) -> None:
    for engine in engines.values():
        engine.record["times"] = [[] for _ in durations]

    turns = split_into_turns(durations) * rounds
    order = interleaved_order(list(engines), len(turns))
    for turn in turns:
        lead_in = [turn[0] - 1] if durations[turn[0] - 1] < MAX_LEAD_IN_SECONDS else []
        for engine in [engines[next(order)] for _ in engines]:
            times = engine.ask(" ".join(map(str, ["time", *lead_in, *turn])))["times"]
            for number, ms in zip(turn, times[len(lead_in) :], strict=True):
                engine.record["times"][number].append(ms)


def replay(
    entries: dict[str, EngineFile], threads: int, feeds: list[Tensors], rounds: int, check: Check
) -> Record:
    """Returns a record for each name. The first entry is the reference for the others' outputs.

    A record has `peak_bytes`, and each request's error in `errors` and rounds' milliseconds in `times`.
    """
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        file = Path(folder, "feeds.bin")
        save_feeds(file, feeds)
        engines = {
            name: stack.enter_context(closing(Replayer(name, entry, threads, file)))
            for name, entry in entries.items()
        }
        for engine in engines.values():
            engine.answer()  # they load at the same time

        durations = check_all(list(engines.values()), len(feeds), check)
        os.sync()  # or the kernel would write the new libraries to disk beside the timings
        time_all(engines, durations, rounds)
        return {name: engine.record | engine.ask("memory") for name, engine in engines.items()}
