"""What the processor can do at most: multiply-adds, and reading memory."""

import ctypes
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from bench.shared.programs import ROOT, call
from timing import take_turn

PROBE_STEPS = 4_000_000  # about ten milliseconds, which hides the waking of threads
READ_BYTES = 1 << 28  # for each call, for the same reason
MIN_BUFFER_BYTES = 1 << 19  # below this, NumPy's own overhead would show
READ_SECONDS = 0.3


def build_probe(folder: Path, source: Path = ROOT / "bench/shared/peak.c") -> Path:
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    library = folder / f"{source.stem}.so"
    call("cc", *flags, source, "-o", library)
    return library


def load_probe(library: Path, steps: int = PROBE_STEPS) -> Callable[[], float]:
    """A function that keeps one core busy, and returns how many floating-point operations it did."""
    probe = ctypes.CDLL(str(library)).peak_probe
    probe.argtypes = [ctypes.c_long, ctypes.c_float, ctypes.c_float]
    probe.restype = ctypes.c_double
    return partial(probe, steps, 0.5, 1.0)


def peak_gflops(library: Path, threads: int, times: list[float]) -> list[float]:
    """The peak in each round, from the milliseconds that the probe took in it."""
    operations = threads * load_probe(library)()
    return [operations / ms / 1e6 for ms in times]


def on_threads(calls: Sequence[Callable[[], object]]) -> Callable[[], object]:
    """Makes the calls at once, each on a core of its own. Two virtual cores may share their units."""
    if len(calls) == 1:
        return calls[0]
    cores = sorted(os.sched_getaffinity(0))
    pools = [
        ThreadPoolExecutor(1, initializer=os.sched_setaffinity, initargs=(0, {cores[number % len(cores)]}))
        for number in range(len(calls))
    ]
    return lambda: [done.result() for done in list(map(ThreadPoolExecutor.submit, pools, calls))]


def read_bytes_per_ms(size: int, threads: int) -> float:
    """How fast the threads read this many bytes again and again, from whichever cache holds them."""
    parts = [np.ones(max(size // threads, MIN_BUFFER_BYTES) // 4, np.int32) for _ in range(threads)]
    passes = max(READ_BYTES // parts[0].nbytes, 1)
    views = [np.broadcast_to(part, (passes, part.size)) for part in parts]
    ms, _ = take_turn(on_threads([partial(view.max, axis=1) for view in views]), READ_SECONDS)
    return sum(view.nbytes for view in views) / ms
