"""Memory for the arrays that a run returns.

A large allocation is fresh pages, and faulting those in can take longer than the run. So the memory of a
large output serves a later run, once nothing refers to the array any longer.
"""

import math
import weakref
from collections import deque
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

_CACHE_LINE_BYTES = 64
_MIN_REUSED_BYTES = 64 << 10  # malloc reuses smaller blocks itself
_GROWTH = 1.25  # so that a cache which grows by a token at a time keeps its memory


class OutputMemory:
    """Of one output. It keeps at most one block that is not in use."""

    def __init__(self) -> None:
        self._spare: deque[Array] = deque(maxlen=1)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """It starts on a cache line, which is fastest. One thread calls this at a time."""
        size = math.prod(shape) * dtype.itemsize
        needed = size + _CACHE_LINE_BYTES
        memory = np.empty(needed, np.uint8) if size < _MIN_REUSED_BYTES else self._take(needed)
        start = -memory.ctypes.data % _CACHE_LINE_BYTES
        if size < _MIN_REUSED_BYTES:
            return memory[start : start + size].view(dtype).reshape(shape)

        # Through a memoryview, NumPy takes this array and not `memory` as the base of all later views.
        lease = np.frombuffer(memory.data, dtype, math.prod(shape), start)
        weakref.finalize(lease, _give_back, weakref.ref(self), memory).atexit = False
        return lease.reshape(shape)

    def _take(self, needed: int) -> Array:
        """A block that is far too large is not taken, since the caller may keep the array."""
        spare = self._spare.pop() if self._spare else None
        if spare is not None and needed <= spare.size <= 2 * needed:
            return spare
        has_grown = spare is not None and spare.size < needed
        return np.empty(int(needed * _GROWTH) if has_grown else needed, np.uint8)


def _give_back(owner: "weakref.ref[OutputMemory]", memory: Array) -> None:
    if (alive := owner()) is not None:
        alive._spare.append(memory)
