"""Calls a library that apply-best wrote, through ctypes."""

import ctypes
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

CACHE_LINE_BYTES = 64


def aligned(array: Array) -> Array:
    """A dense copy that starts on a cache line. Any address works; this one is the fastest."""
    memory = np.empty(array.nbytes + CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE_BYTES
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def pointers(arrays: list[Array]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))


class Session:
    """Owns copies of the inputs, and outputs of the given arrays' shapes and types, in the model's order."""

    def __init__(self, path: Path, threads: int, inputs: Iterable[Array], outputs: Iterable[Array]) -> None:
        self._library = ctypes.CDLL(str(path.resolve()))
        self._library.model_create.restype = ctypes.c_void_p
        self._library.model_strerror.restype = ctypes.c_char_p
        self._session = ctypes.c_void_p(self._library.model_create(threads))
        if not self._session:
            raise RuntimeError(f"{path}: cannot create a session on this machine")
        self.select(0, inputs, outputs)

    def select(self, variant: int, inputs: Iterable[Array], outputs: Iterable[Array]) -> None:
        self._check(self._library.model_select_variant(self._session, variant))
        self.inputs = [aligned(array) for array in inputs]
        self.outputs = [aligned(np.zeros_like(array)) for array in outputs]
        self._arguments = pointers(self.inputs), pointers(self.outputs)

    def run(self) -> None:
        self._check(self._library.model_run(self._session, *self._arguments))

    def _check(self, code: int) -> None:
        if code:
            raise RuntimeError(self._library.model_strerror(code).decode())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._library.model_destroy(self._session)
