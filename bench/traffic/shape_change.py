"""Times model_set_shapes alone, going through the shapes of a mix in order."""

import ctypes
import statistics
import time
from pathlib import Path

from bench.shared.programs import BenchError
from bench.shared.sample import Tensors

PASSES = 31


def microseconds(path: Path, threads: int, feeds: list[Tensors]) -> list[float]:
    """The median for each request. It includes the call through ctypes, which takes under a microsecond."""
    library = ctypes.CDLL(str(path))
    library.model_create.restype = ctypes.c_void_p
    library.model_input.restype = ctypes.POINTER(ctypes.c_char_p)  # a description starts with its name
    session = ctypes.c_void_p(library.model_create(threads))
    if not session:
        raise BenchError(f"{path}: cannot create a session")

    names = [library.model_input(session, number)[0].decode() for number in range(len(feeds[0]))]
    shapes = [[(ctypes.c_int64 * feed[name].ndim)(*feed[name].shape) for name in names] for feed in feeds]
    arguments = [(ctypes.c_void_p * len(own))(*map(ctypes.addressof, own)) for own in shapes]
    times: list[list[float]] = [[] for _ in feeds]
    set_shapes = library.model_set_shapes
    try:
        for argument, own_times in list(zip(arguments, times, strict=True)) * PASSES:
            start = time.perf_counter()
            code = set_shapes(session, argument)
            own_times.append(1e6 * (time.perf_counter() - start))
            if code:
                raise BenchError(f"{path}: model_set_shapes gave the code {code}")
    finally:
        library.model_destroy(session)
    return [statistics.median(own) for own in times]
