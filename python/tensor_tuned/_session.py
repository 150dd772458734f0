"""A library's session, shaped like ONNX Runtime's InferenceSession."""

import ctypes
import math
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._library import Error, Library, PathLike, TensorInfo

Array: TypeAlias = NDArray[Any]

_CACHE_LINE_BYTES = 64


class _Variant(NamedTuple):
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]


@dataclass
class _Handle:
    """The C session, and the process that has its threads."""

    library: Library
    threads: int
    address: int = 0
    process: int = 0

    def own(self) -> int:
        if self.process != os.getpid():
            self.address = self.library.create(self.threads)
            if not self.address:
                raise Error("cannot create a session: out of memory or threads")
            self.process = os.getpid()
        return self.address

    def close(self) -> None:
        if self.process == os.getpid():
            self.library.destroy(self.address)
        self.library.unload()


class Session:
    """Runs a .so that apply-best wrote. Runs of one session take turns; those of several go at once.

    With `threads=0`, it has those that the library was tuned for, or the usable cores if those are fewer.
    """

    def __init__(self, library: PathLike, threads: int = 0) -> None:
        if threads < 0:
            raise ValueError(f"threads is {threads}, and must be 0 or more")
        self._library = Library(Path(library))
        self._handle = _Handle(self._library, threads)
        self._lock = threading.Lock()
        _sessions.add(self)
        self._finalizer = weakref.finalize(self, self._handle.close)
        self._finalizer.atexit = False  # a daemon thread may be in a run then
        if not self._library.supported():
            raise Error(f"{library}: this processor lacks instructions that each of its targets needs")
        self._variants = [self._describe(number) for number in range(self._library.variant_count())]

    def _describe(self, variant: int) -> _Variant:
        session = self._handle.own()
        self._library.select_variant(session, variant)
        return _Variant(self._library.describe(session, "input"), self._library.describe(session, "output"))

    @property
    def variant_count(self) -> int:
        return len(self._variants)

    def get_inputs(self, variant: int = 0) -> list[TensorInfo]:
        return [replace(info, shape=list(info.shape)) for info in self._variants[variant].inputs]

    def get_outputs(self, variant: int = 0) -> list[TensorInfo]:
        return [replace(info, shape=list(info.shape)) for info in self._variants[variant].outputs]

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Array]) -> list[Array]:
        """Returns the named outputs, or all. The inputs' shapes choose the variant.

        Inputs are read where they are; only one that is not C-contiguous is copied.
        """
        variant = self._choose_variant(input_feed)
        infos = self._variants[variant].outputs
        outputs = {info.name: _empty(info) for info in infos}
        if unknown := [name for name in output_names or () if name not in outputs]:
            raise ValueError(f"there is no output {unknown[0]!r}: the model has {list(outputs)}")
        inputs = [np.asarray(input_feed[info.name], order="C") for info in self._variants[variant].inputs]
        self._prepare(variant, inputs, list(outputs.values()))()
        return [outputs[name] for name in output_names or outputs]

    def bind(self, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> Callable[[], None]:
        """Checks the arrays once, and returns a function that runs the model on what they then hold."""
        variant = self._choose_variant(inputs)
        if fault := _find_fault("output", self._variants[variant].outputs, outputs):
            raise fault
        sources = [inputs[info.name] for info in self._variants[variant].inputs]
        results = [outputs[info.name] for info in self._variants[variant].outputs]
        if not all(isinstance(array, np.ndarray) and array.flags.c_contiguous for array in sources + results):
            raise ValueError("bound arrays must be C-contiguous")
        for number, result in enumerate(results):
            if not result.flags.writeable or any(
                np.may_share_memory(result, a) for a in sources + results[:number]
            ):
                raise ValueError("a bound output must be writable, and overlap no other array")
        return self._prepare(variant, sources, results)

    def _choose_variant(self, inputs: Mapping[str, Array]) -> int:
        faults = []
        for number, variant in enumerate(self._variants):
            if not (fault := _find_fault("input", variant.inputs, inputs)):
                return number
            faults.append(fault)
        raise type(faults[0])("\n".join(dict.fromkeys(map(str, faults))))

    def _prepare(self, variant: int, inputs: list[Array], outputs: list[Array]) -> Callable[[], None]:
        # Each pointer keeps its array alive.
        sides = [[array.ctypes.data_as(ctypes.c_void_p) for array in side] for side in (inputs, outputs)]
        pointers = [(ctypes.c_void_p * len(side))(*side) for side in sides]

        def run(_alive: object = sides) -> None:
            with self._lock:
                if not self._finalizer.alive:
                    raise Error("the session is closed")
                session = self._handle.own()
                self._library.select_variant(session, variant)
                if code := self._library.run(session, *pointers):
                    raise Error(self._library.strerror(code).decode())

        return run

    def close(self) -> None:
        """Ends its threads, and frees its memory. A session that is dropped does so by itself."""
        with self._lock:
            self._finalizer()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


def _renew_locks() -> None:
    """A thread that was in a run during a fork does not exist in the child, and would never unlock."""
    for session in _sessions:
        session._lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_locks)


def _empty(info: TensorInfo) -> Array:
    """It starts on a cache line, which is fastest."""
    size = math.prod(info.shape) * info.dtype.itemsize
    memory = np.empty(size + _CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE_BYTES
    return memory[start : start + size].view(info.dtype).reshape(info.shape)


def _find_fault(side: str, infos: list[TensorInfo], arrays: Mapping[str, Array]) -> Exception | None:
    names = [info.name for info in infos]
    if set(arrays) != set(names):
        return ValueError(f"the model's {side}s are {names}, and {list(arrays)} were given")
    for info in infos:
        array = arrays[info.name]
        if not isinstance(array, np.ndarray | np.generic):
            return TypeError(f"{side} {info.name!r} must be a NumPy array, and is a {type(array).__name__}")
        if array.dtype != info.dtype:
            return TypeError(f"{side} {info.name!r} must be {info.dtype}, and is {array.dtype}")
        if list(array.shape) != info.shape:
            return ValueError(
                f"{side} {info.name!r} must have the shape {info.shape}, and has {list(array.shape)}"
            )
    return None
