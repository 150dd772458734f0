"""How fast this machine reads memory that no cache holds."""

import ctypes
import time
from functools import partial
from pathlib import Path

import numpy as np

from bench.shared.probes import build_probe, on_threads
from library import aligned

BUFFER_BYTES = 1 << 29
STREAMS = [1, 2, 3, 5, 7]  # odd counts keep the streams out of each other's cache sets


class BandwidthProbe:
    def __init__(self, folder: Path, threads: int) -> None:
        probe = ctypes.CDLL(str(build_probe(folder, Path(__file__).with_name("read.c")))).read_probe
        probe.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t]
        self.parts = [aligned(np.ones(BUFFER_BYTES // threads, np.uint8)) for _ in range(threads)]
        self.passes = [
            on_threads([partial(probe, part.ctypes.data, part.nbytes, streams) for part in self.parts])
            for streams in STREAMS
        ]

    def bytes_per_ms(self) -> float:
        """With the best number of streams."""
        seconds = []
        for read in self.passes:
            start = time.perf_counter()
            read()
            seconds.append(time.perf_counter() - start)
        return BUFFER_BYTES / min(seconds) / 1e3
