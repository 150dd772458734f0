"""Runs a library of any version, through the C functions that every version has.

The Python package may need more of a library than an older version's has, so it cannot load a baseline.
"""

import ctypes
from pathlib import Path

import numpy as np

from bench.shared.programs import BenchError
from bench.shared.sample import Tensors
from library import Array, aligned


def addresses(arrays: list[Array]) -> "ctypes.Array[ctypes.c_void_p]":
    return (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))


class PlainSession:
    """Owns copies of the inputs, and outputs like the given ones. Both are in the model's order.

    The library's functions must have the default prefix, `model`.
    """

    def __init__(self, path: Path, threads: int, inputs: Tensors, outputs: Tensors) -> None:
        self.inputs = [aligned(array) for array in inputs.values()]
        self.outputs = [aligned(np.zeros_like(array)) for array in outputs.values()]
        self._arguments = addresses(self.inputs), addresses(self.outputs)

        self._library = ctypes.CDLL(str(path))
        self._library.model_create.restype = ctypes.c_void_p
        self._library.model_strerror.restype = ctypes.c_char_p
        self._session = ctypes.c_void_p(self._library.model_create(threads))
        if not self._session:
            raise BenchError(f"{path} cannot make a session")

    def run(self) -> None:
        if code := self._library.model_run(self._session, *self._arguments):
            raise BenchError(self._library.model_strerror(code).decode())

    def close(self) -> None:
        self._library.model_destroy(self._session)
