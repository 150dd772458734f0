"""The process of one engine in a comparison. Its arguments are ENGINE FILE THREADS SAMPLE OUTPUTS.

It loads the file, writes its outputs for the sample, and reports the time and memory that this took. Then it
times one turn for each line of standard input, which gives the turn's length in seconds. Its answers are
lines of JSON.
"""

import ctypes
import importlib
import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import TextIO

import numpy as np

from bench.shared.engines import Setup
from bench.shared.memory import status
from bench.shared.results import Record
from bench.shared.sample import load_sample
from library import aligned
from timing import MIN_CALLS, WARM_UP_CALLS, take_turn

PR_SET_PDEATHSIG = 1


def package_libraries() -> set[Path]:
    """The native code that this process has loaded from Python packages."""
    files = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    return {Path(file) for file in files if "-packages/" in file and ".so" in file}


def open_answers() -> TextIO:
    """Sets up an engine's process, and returns the stream for its answers."""
    # It is stopped between turns, and would otherwise outlive an interrupted comparison.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # some engines print, which must not mix with the answers
    return answers


def main() -> None:
    answers = open_answers()
    engine, file, threads, sample, results = sys.argv[1:]
    inputs, expected = load_sample(Path(sample))
    outputs = {name: aligned(np.zeros_like(array)) for name, array in expected.items()}

    resident_kib, libraries = status(os.getpid())["VmRSS"], package_libraries()
    module = importlib.import_module(f"bench.shared.engines.{engine}")
    began = time.perf_counter()
    loaded = module.load(Setup(Path(file), int(threads), inputs, outputs))
    loaded.run()
    started = time.perf_counter()
    loaded.run()  # the second run is the one checked, in case the first spoilt its inputs
    call_seconds = time.perf_counter() - started
    facts: Record = {
        "version": loaded.version,
        "start_ms": 1e3 * (started - began),
        "peak_bytes": 1024 * (status(os.getpid())["VmHWM"] - resident_kib),
        "file_bytes": Path(file).stat().st_size,
        "runtime_bytes": sum(path.stat().st_size for path in package_libraries() - libraries),
    }
    np.savez(results, *loaded.read())
    print(json.dumps(facts), file=answers, flush=True)

    for seconds in map(float, sys.stdin):
        # A slow model gets one call to warm up and one to time, which keeps the comparison short.
        is_slow = call_seconds * MIN_CALLS > seconds
        turn = take_turn(loaded.run, seconds, *((1, 1) if is_slow else (WARM_UP_CALLS, MIN_CALLS)))
        call_seconds = turn[0] / 1e3
        print(json.dumps({"turn": turn}), file=answers, flush=True)


if __name__ == "__main__":
    main()
