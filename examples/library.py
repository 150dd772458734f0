"""A session with arrays of its own, so that a benchmark times nothing but its runs."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import tensor_tuned

Array = NDArray[Any]

CACHE_LINE_BYTES = 64


def aligned(array: Array) -> Array:
    """A dense copy that starts on a cache line. Any address works; this one is the fastest."""
    memory = np.empty(array.nbytes + CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE_BYTES
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def by_name(infos: list[tensor_tuned.TensorInfo], arrays: list[Array]) -> dict[str, Array]:
    """Where a size is open, the array's own shape stands."""
    pairs = zip(infos, arrays, strict=True)
    return {info.name: array if -1 in info.shape else array.reshape(info.shape) for info, array in pairs}


class Session:
    """Owns copies of the inputs, and outputs of the given arrays' shapes and types, in the model's order."""

    def __init__(self, path: Path, threads: int, inputs: Iterable[Array], outputs: Iterable[Array]) -> None:
        self._session = session = tensor_tuned.Session(path, threads)
        self.inputs = [aligned(array) for array in inputs]
        self.outputs = [aligned(np.zeros_like(array)) for array in outputs]
        self.run = session.bind(
            by_name(session.get_inputs(), self.inputs), by_name(session.get_outputs(), self.outputs)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()
