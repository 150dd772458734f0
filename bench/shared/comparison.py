"""An interleaved comparison of engines: in each round, every engine is timed for one short turn.

Each engine has a process of its own, which is stopped (SIGSTOP) outside its turn. So no engine can spin on
another's cores, pin another's thread, or crash the rest.
"""

import json
import os
import select
import signal
import subprocess
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.shared.programs import BenchError, failure_reason, python_module
from bench.shared.results import Record
from bench.shared.sample import load_sample
from network import relative_error
from timing import PAUSE_SECONDS, interleaved_order

TURN_SECONDS = 0.15
PEAK_TURN_SECONDS = 0.05
HANG_SECONDS = 300
# A peer with a larger error computes something else, and is left out. One whose error is below this but above
# our own tolerance is still timed.
MAX_PEER_ERROR = 1e-2


@dataclass
class EngineFile:
    """An engine, and the model or library that it is to load."""

    engine: str  # a module in engines/
    file: Path


class PausedProcess:
    """A process that answers each line with a line of JSON, and is stopped while it has no question."""

    def __init__(self, command: list[str], log_path: Path, pause_seconds: float) -> None:
        self.log, self.pause_seconds = log_path, pause_seconds
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            )

    def answer(self) -> Record:
        """Waits for the process's next answer, and then stops the process."""
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], HANG_SECONDS)[0]:
            raise BenchError(f"no answer in {HANG_SECONDS} s")
        line = self.process.stdout.readline()
        if not line:
            raise BenchError(failure_reason(self.process.wait(), self.log))
        self.process.send_signal(signal.SIGSTOP)
        time.sleep(self.pause_seconds)
        record: Record = json.loads(line)
        return record

    def ask(self, line: object) -> Record:
        assert self.process.stdin
        self.process.send_signal(signal.SIGCONT)
        with suppress(BrokenPipeError):  # it has died, and answer() will say why
            os.write(self.process.stdin.fileno(), f"{line}\n".encode())
        return self.answer()

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


class EngineProcess(PausedProcess):
    """Starts engine_process.py for one engine, and talks to it."""

    def __init__(self, name: str, entry: EngineFile, threads: int, sample: Path) -> None:
        self.outputs = sample.with_name(f"{name}.npz")
        words = [entry.engine, entry.file, threads, sample, self.outputs]
        command = [*python_module("bench.shared.engine_process"), *map(str, words)]
        super().__init__(command, sample.with_name(f"{name}.log"), PAUSE_SECONDS)

    def take_turn(self, seconds: float) -> list[float]:
        turn: list[float] = self.ask(seconds)["turn"]
        return turn

    def error(self, sample: Path) -> float:
        expected = list(load_sample(sample)[1].values())
        with np.load(self.outputs) as file:
            actual = list(file.values())
        if [array.size for array in actual] != [array.size for array in expected]:
            raise BenchError(f"its outputs have the shapes {[array.shape for array in actual]}")
        return max(relative_error(a.reshape(e.shape), e) for a, e in zip(actual, expected, strict=True))

    def close(self) -> None:
        super().close()
        self.outputs.unlink(missing_ok=True)


def compare_engines(
    entries: dict[str, EngineFile],
    threads: int,
    sample: Path,
    rounds: int,
    max_peer_error: float = MAX_PEER_ERROR,
) -> dict[str, Record]:
    """Returns a record for each name.

    A record has the engine's start-up time, memory, size and error, and its `times` and busy `cores` in each
    round. For a peer that could not be timed it has only `absent`, the reason. A failure of our own library
    or of the peak probe is an error.
    """
    records: dict[str, Record] = {}
    running: dict[str, EngineProcess] = {}
    with ExitStack() as stack:
        for name, entry in entries.items():
            process = stack.enter_context(closing(EngineProcess(name, entry, threads, sample)))
            try:
                record: Record = process.answer() | {"times": [], "cores": []}
                record["error"] = 0.0 if entry.engine == "peak" else process.error(sample)
                if entry.engine != "ours" and record["error"] > max_peer_error:
                    records[name] = {"absent": f"does not agree: it is off by {record['error']:.1e}"}
                else:
                    records[name], running[name] = record, process
            except BenchError as error:
                records[name] = {"absent": f"does not run: {error}"}

        for name in interleaved_order(list(running), rounds):
            if "absent" in records[name]:
                continue
            try:
                ms, cores = running[name].take_turn(PEAK_TURN_SECONDS if name == "peak" else TURN_SECONDS)
                records[name]["times"].append(ms)
                records[name]["cores"].append(cores)
            except BenchError as error:
                running[name].process.kill()
                records[name] = {"absent": f"failed while being timed: {error}"}

    for name, entry in entries.items():
        if entry.engine in ("ours", "peak") and "absent" in records[name]:
            raise BenchError(f"{entry.file} {records[name]['absent']}")
    return records
