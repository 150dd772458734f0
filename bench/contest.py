"""Races contestants that each have a process, which is stopped outside its turn.

So none can spin on another's cores, pin another's thread, or crash the rest.
"""

import json
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from job import ROOT, BenchError, Record, last_words
from network import relative_error
from race import PAUSE_SECONDS, in_turns
from sample import load_sample

TURN_SECONDS = 0.15
PEAK_TURN_SECONDS = 0.05
PATIENCE_SECONDS = 300
# A peer that is further off computes something else. One that is only above our tolerance still races.
GROSS_ERROR = 1e-2


@dataclass
class Entry:
    engine: str  # a module in engines/
    file: Path


class Contestant:
    def __init__(self, name: str, entry: Entry, threads: int, sample: Path) -> None:
        self.log = sample.with_name(f"{name}.log")
        self.outputs = sample.with_name(f"{name}.npz")
        words = [ROOT / "bench/worker.py", entry.engine, entry.file, threads, sample, self.outputs]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, *map(str, words)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            )

    def answer(self) -> Record:
        """Waits for its next answer, and then stops it."""
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0]:
            raise BenchError(f"no answer in {PATIENCE_SECONDS} s")
        line = self.process.stdout.readline()
        if not line:
            raise BenchError(last_words(self.process.wait(), self.log))
        self.process.send_signal(signal.SIGSTOP)
        time.sleep(PAUSE_SECONDS)
        record: Record = json.loads(line)
        return record

    def take_turn(self, seconds: float) -> list[float]:
        assert self.process.stdin
        self.process.send_signal(signal.SIGCONT)
        with suppress(BrokenPipeError):  # the answer says why
            os.write(self.process.stdin.fileno(), f"{seconds}\n".encode())
        turn: list[float] = self.answer()["turn"]
        return turn

    def error(self, sample: Path) -> float:
        expected = list(load_sample(sample)[1].values())
        with np.load(self.outputs) as file:
            actual = list(file.values())
        if [array.size for array in actual] != [array.size for array in expected]:
            raise BenchError(f"its outputs have the shapes {[array.shape for array in actual]}")
        return max(relative_error(a.reshape(e.shape), e) for a, e in zip(actual, expected, strict=True))

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
        self.outputs.unlink(missing_ok=True)


def contest(
    entries: dict[str, Entry], threads: int, sample: Path, rounds: int, gross_error: float = GROSS_ERROR
) -> dict[str, Record]:
    """For each, its costs, its error, and its times and busy cores by round; or else why it is `absent`."""
    records: dict[str, Record] = {}
    running: dict[str, Contestant] = {}
    with ExitStack() as stack:
        for name, entry in entries.items():
            contestant = stack.enter_context(closing(Contestant(name, entry, threads, sample)))
            try:
                record: Record = contestant.answer() | {"times": [], "cores": []}
                record["error"] = 0.0 if entry.engine == "peak" else contestant.error(sample)
                if entry.engine != "ours" and record["error"] > gross_error:
                    records[name] = {"absent": f"does not agree: it is off by {record['error']:.1e}"}
                else:
                    records[name], running[name] = record, contestant
            except BenchError as error:
                records[name] = {"absent": f"does not run: {error}"}
        for name in in_turns(list(running), rounds):
            if "absent" in records[name]:
                continue
            try:
                ms, cores = running[name].take_turn(PEAK_TURN_SECONDS if name == "peak" else TURN_SECONDS)
                records[name]["times"].append(ms)
                records[name]["cores"].append(cores)
            except BenchError as error:
                running[name].process.kill()
                records[name] = {"absent": f"failed in the race: {error}"}
    for name, entry in entries.items():
        if entry.engine in ("ours", "peak") and "absent" in records[name]:
            raise BenchError(f"{entry.file} {records[name]['absent']}")
    return records
