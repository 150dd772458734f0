"""A library's session, shaped like ONNX Runtime's InferenceSession."""

import ctypes
import os
import threading
import weakref
from array import array as packed
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ._library import Error, Library, PathLike, Shapes, TensorInfo
from ._outputs import Array, OutputMemory


class _Variant(NamedTuple):
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    output_shapes: Shapes


@dataclass
class _Handle:
    """The C session, and the process that has its threads."""

    library: Library
    threads: int
    has_state: bool
    address: int = 0
    process: int = 0
    # If the model has open sizes: the shapes that were last set, and what they gave.
    input_shapes: Shapes | None = None
    output_shapes: Shapes = field(default_factory=list)
    state_process: int = 0  # the one whose runs have made the state, or 0 if it is as new

    def own(self) -> int:
        if self.process != os.getpid():
            self.address = self.library.create(self.threads)
            if not self.address:
                raise Error("cannot create a session: out of memory or threads")
            self.process = os.getpid()
            self.input_shapes = None
        return self.address

    def set_shapes(self, shapes: Shapes) -> Shapes:
        session = self.own()
        if self.state_process not in (0, os.getpid()):
            raise Error(
                "the session's state stayed in the process that forked; call reset_state() to start anew"
            )
        if self.has_state or shapes != self.input_shapes:
            self.input_shapes = None  # in case this is interrupted
            self.output_shapes = self.library.set_shapes(session, shapes)
            self.input_shapes = shapes
        return self.output_shapes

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
        self._handle = _Handle(self._library, threads, self._library.count_states() > 0)
        self._lock, self._stop_lock = threading.Lock(), threading.Lock()
        self._is_running = self._was_stopped = False
        _sessions.add(self)
        self._finalizer = weakref.finalize(self, self._handle.close)
        self._finalizer.atexit = False  # a daemon thread may be in a run then
        if not self._library.supported():
            raise Error(f"{library}: this processor lacks instructions that each of its targets needs")
        self._variants = [self._describe(number) for number in range(self._library.variant_count())]
        self._is_open = self._handle.has_state or any(-1 in info.shape for info in self._variants[0].inputs)
        self._memory = [OutputMemory() for _ in self._variants[0].outputs]

    def _describe(self, variant: int) -> _Variant:
        session = self._handle.own()
        self._library.select_variant(session, variant)
        inputs, outputs = self._library.describe(session, "input"), self._library.describe(session, "output")
        return _Variant(inputs, outputs, [tuple(info.shape) for info in outputs])

    @property
    def variant_count(self) -> int:
        return len(self._variants)

    @property
    def has_state(self) -> bool:
        return self._handle.has_state

    @property
    def is_busy(self) -> bool:
        return self._lock.locked()

    def get_inputs(self, variant: int = 0) -> list[TensorInfo]:
        return [replace(info, shape=list(info.shape)) for info in self._variants[variant].inputs]

    def get_outputs(self, variant: int = 0) -> list[TensorInfo]:
        return [replace(info, shape=list(info.shape)) for info in self._variants[variant].outputs]

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Array]) -> list[Array]:
        """Returns the named outputs, or all. The inputs' shapes set the open sizes, or choose the variant.

        Inputs are read where they are; only one that is not C-contiguous is copied.
        """
        variant = self._choose_variant(input_feed)
        infos = self._variants[variant].outputs
        names = [info.name for info in infos]
        if unknown := [name for name in output_names or () if name not in names]:
            raise ValueError(f"there is no output {unknown[0]!r}: the model has {names}")

        inputs = [np.asarray(input_feed[info.name], order="C") for info in self._variants[variant].inputs]
        with self._lock:
            shapes = self._select(variant, [array.shape for array in inputs])
            given = [
                None if -1 in shape else memory.empty(shape, info.dtype)
                for memory, shape, info in zip(self._memory, shapes, infos, strict=True)
            ]
            self._run(_addresses(inputs), _addresses(given))
            outputs = [self._take(n, infos[n]) if own is None else own for n, own in enumerate(given)]
        return [outputs[names.index(name)] for name in output_names] if output_names else outputs

    def _take(self, index: int, info: TensorInfo) -> Array:
        """Copies an output whose shape depends on data out of the session."""
        shape, address = self._library.find_output(self._handle.address, index)
        array = self._memory[index].empty(shape, info.dtype)
        ctypes.memmove(array.ctypes.data, address, array.nbytes)
        return array

    def seed(self, seed: int) -> None:
        """Starts the numbers of the model's random operators anew. A session starts with the seed 0."""
        with self._lock:
            self._check_open()
            self._library.seed(self._handle.own(), seed % 2**64)

    def idle(self) -> None:
        """Lets the threads sleep at once. Otherwise they spin for a millisecond, in wait for a run."""
        with self._lock:
            self._check_open()
            self._library.idle(self._handle.own())

    def reset_state(self) -> None:
        """Makes each state zeros, with length 0 along an axis that grows."""
        if self._handle.has_state:
            self.truncate_state(0)

    def truncate_state(self, length: int) -> None:
        """Keeps the first positions of each state. All must grow by appending, and have that many."""
        with self._lock:
            self._check_open()
            if not self._handle.has_state:
                raise ValueError("the model has no state to truncate; it was compiled without `state`")
            if not 0 <= length < 2**63:
                raise ValueError(f"a state cannot be truncated to the length {length}")
            if code := self._library.truncate_state(self._handle.own(), length):
                raise ValueError(self._library.strerror(code).decode(errors="replace"))
            if length == 0:
                self._handle.state_process = 0

    def stop(self) -> None:
        """From another thread: makes the run in progress fail when one of its loops is about to repeat."""
        with self._stop_lock:
            if self._is_running:
                self._library.set_stop(self._handle.address, 1)
                self._was_stopped = True

    def output_shapes(self, inputs: Mapping[str, Array]) -> dict[str, tuple[int, ...]]:
        """The shape that each output has for these inputs, with -1 where data decides. Nothing is run."""
        variant = self._choose_variant(inputs)
        infos = self._variants[variant]
        with self._lock:
            shapes = self._select(variant, [inputs[info.name].shape for info in infos.inputs])
        return {info.name: shape for info, shape in zip(infos.outputs, shapes, strict=True)}

    def bind(self, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> Callable[[], None]:
        """Checks the arrays once, and returns a function that runs the model on what they then hold."""
        variant = self._choose_variant(inputs)
        shapes = self.output_shapes(inputs)
        if dynamic := [name for name, shape in shapes.items() if -1 in shape]:
            raise ValueError(f"the shape of output {dynamic[0]!r} depends on data, so it cannot be bound")
        wanted = [replace(info, shape=list(shapes[info.name])) for info in self._variants[variant].outputs]
        if fault := _find_fault("output", wanted, outputs):
            raise fault
        sources = [inputs[info.name] for info in self._variants[variant].inputs]
        results = [outputs[info.name] for info in wanted]
        if not all(isinstance(array, np.ndarray) and array.flags.c_contiguous for array in sources + results):
            raise ValueError("bound arrays must be C-contiguous")
        for number, result in enumerate(results):
            if not result.flags.writeable or any(
                np.may_share_memory(result, a) for a in sources + results[:number]
            ):
                raise ValueError("a bound output must be writable, and overlap no other array")
        return self._prepare(variant, sources, results)

    def shapes_for(self, shapes: Shapes) -> Shapes:
        """The outputs' shapes for those of the inputs, in the first variant. The ranks must be right."""
        with self._lock:
            if not self._is_open and shapes != [tuple(info.shape) for info in self._variants[0].inputs]:
                raise ValueError(f"the model's shapes are fixed, and are not {shapes}")
            return self._select(0, shapes)

    def run_at(self, shapes: Shapes, inputs: list[int], outputs: list[int], *, idle: bool = False) -> None:
        """Runs on dense tensors at these addresses, with shapes that `shapes_for` took and gave.

        Nothing is checked. With `idle`, the threads go to sleep afterwards.
        """
        addresses = packed("Q", inputs + outputs)
        start = addresses.buffer_info()[0]
        with self._lock:
            self._select(0, shapes)
            self._run(start, start + addresses.itemsize * len(inputs))
            if idle:
                self._library.idle(self._handle.address)

    def _choose_variant(self, inputs: Mapping[str, Array]) -> int:
        faults = []
        for number, variant in enumerate(self._variants):
            if not (fault := _find_fault("input", variant.inputs, inputs)):
                return number
            faults.append(fault)
        raise type(faults[0])("\n".join(dict.fromkeys(map(str, faults))))

    def _check_open(self) -> None:
        if not self._finalizer.alive:
            raise Error("the session is closed")

    def _select(self, variant: int, shapes: Shapes) -> Shapes:
        """Returns the outputs' shapes. The caller holds the lock."""
        self._check_open()
        if self._is_open:
            return self._handle.set_shapes(shapes)
        self._library.select_variant(self._handle.own(), variant)
        return self._variants[variant].output_shapes

    def _run(self, inputs: object, outputs: object) -> None:
        self._is_running = True
        try:
            code = self._library.run(self._handle.address, inputs, outputs)
        finally:
            with self._stop_lock:
                if self._was_stopped:
                    self._library.set_stop(self._handle.address, 0)
                self._is_running = self._was_stopped = False
        if code:
            raise Error(self._library.strerror(code).decode(errors="replace"))
        if self._handle.has_state:
            self._handle.state_process = self._handle.process

    def _prepare(self, variant: int, inputs: list[Array], outputs: list[Array]) -> Callable[[], None]:
        shapes, addresses = [array.shape for array in inputs], (_addresses(inputs), _addresses(outputs))
        bound = [array.shape for array in outputs]

        def run(_alive: object = (inputs, outputs)) -> None:
            with self._lock:
                if self._select(variant, shapes) != bound:
                    raise ValueError("the state has changed the shape of a bound output")
                self._run(*addresses)

        return run

    def close(self) -> None:
        """Ends its threads, and frees its memory. A session that is dropped does so by itself."""
        with self._lock:
            self._finalizer()
            self._memory.clear()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_sessions: weakref.WeakSet[Session] = weakref.WeakSet()


def _renew_locks() -> None:
    """A thread that was in a run during a fork does not exist in the child, and would never unlock."""
    for session in _sessions:
        session._lock, session._stop_lock = threading.Lock(), threading.Lock()


os.register_at_fork(after_in_child=_renew_locks)


def _addresses(arrays: Sequence[Array | None]) -> object:
    return (ctypes.c_void_p * len(arrays))(
        *[None if array is None else array.ctypes.data for array in arrays]
    )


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
        # A library with open sizes checks them all itself, and says more.
        if array.ndim != len(info.shape) or (-1 not in info.shape and list(array.shape) != info.shape):
            return ValueError(
                f"{side} {info.name!r} must have the shape {info.shape}, and has {list(array.shape)}"
            )
    return None
