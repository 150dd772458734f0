"""The C interface of a generated library. ctypes releases the GIL during each call."""

import _ctypes
import ctypes
import os
import struct
import tempfile
import uuid
from array import array
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

PathLike: TypeAlias = str | os.PathLike[str]
Shapes: TypeAlias = list[tuple[int, ...]]

# By ONNX's code. NumPy has no bfloat16, so such a tensor is its bits.
_TYPES = {
    1: ("float", "f4"),
    2: ("uint8", "u1"),
    3: ("int8", "i1"),
    4: ("uint16", "u2"),
    5: ("int16", "i2"),
    6: ("int32", "i4"),
    7: ("int64", "i8"),
    9: ("bool", "?"),
    10: ("float16", "f2"),
    11: ("double", "f8"),
    12: ("uint32", "u4"),
    13: ("uint64", "u8"),
    16: ("bfloat16", "u2"),
}
# The magic; where the section headers are, their size and their number; which section holds their names.
_ELF_HEADER = struct.Struct("<4s36xQ10xHHH")
_SECTION_HEADER = struct.Struct("<I20xQQ24x")  # where its name is; where it is, and its size
_SECTION_PREFIX = b".tuned."


def numpy_type(onnx_code: int) -> np.dtype[Any]:
    return np.dtype(_TYPES[onnx_code][1])


class Error(RuntimeError):
    """A program or a library failed. The message has the cause, and often what to try."""


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output. The first three members are those of ONNX Runtime's NodeArg.

    An open size is -1, and so is one that depends on data.
    """

    name: str
    type: str
    shape: list[int]
    dtype: np.dtype[Any]


class _Description(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_int),
        ("rank", c_int),
        ("shape", POINTER(c_int64)),
        ("bytes", c_size_t),
    )


def _section_names(path: Path) -> list[bytes]:
    with path.open("rb") as file:
        header = file.read(_ELF_HEADER.size).ljust(_ELF_HEADER.size)
        magic, offset, size, count, names_index = _ELF_HEADER.unpack(header)
        if magic != b"\x7fELF":
            raise Error(f"{path} is not a shared library; tensor_tuned.compile makes one from a model")
        file_bytes = os.fstat(file.fileno()).st_size
        if size != _SECTION_HEADER.size or names_index >= count or offset + size * count > file_bytes:
            raise Error(f"{path} is cut short or damaged")

        file.seek(offset)
        sections = list(_SECTION_HEADER.iter_unpack(file.read(size * count)))
        _, names_offset, names_bytes = sections[names_index]
        file.seek(min(names_offset, file_bytes))
        names = file.read(min(names_bytes, file_bytes))
    return [names[start:].partition(b"\0")[0] for start, _, _ in sections]


def _find_prefix(path: Path) -> str:
    """Before loading, which would run a foreign library's code, and crash on a file that is cut short."""
    for name in _section_names(path):
        if name.startswith(_SECTION_PREFIX):
            return name.removeprefix(_SECTION_PREFIX).decode(errors="replace")
    raise Error(f"{path} is not a library that apply-best wrote")


def _load(path: Path) -> ctypes.CDLL:
    """Under a new name, since the loader answers a known one with the old library, though it was replaced."""
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, f"{uuid.uuid4()}.so")
        link.symlink_to(path.absolute())
        try:
            return ctypes.CDLL(str(link))
        except OSError as error:
            cause = str(error).removeprefix(f"{link}: ")
            raise Error(f"cannot load {path}, which may be for another kind of machine: {cause}") from None


class Library:
    def __init__(self, path: Path) -> None:
        self._prefix = _find_prefix(path)
        self._loaded = _load(path)
        self.supported = self._function("supported", c_int)
        self.create = self._function("create", c_void_p, c_int)
        self.destroy = self._function("destroy", None, c_void_p)
        self.run = self._function("run", c_int, c_void_p, c_void_p, c_void_p)
        self.strerror = self._function("strerror", c_char_p, c_int)
        self.variant_count = self._function("variant_count", c_int)
        self.select_variant = self._function("select_variant", c_int, c_void_p, c_int)
        self._describe_output = self._function("output", POINTER(_Description), c_void_p, c_int)
        self._output_count: int = self._function("output_count", c_int)()

    @cached_property
    def _set_shapes(self) -> Callable[..., Any]:
        """Found late: a library of version 0.1.0 lacks it, and has no open sizes."""
        return self._function("set_shapes", c_int, c_void_p, c_void_p)

    @cached_property
    def _output_data(self) -> Callable[..., Any]:
        return self._function("output_data", c_void_p, c_void_p, c_int)

    @cached_property
    def seed(self) -> Callable[..., Any]:
        return self._function("seed", None, c_void_p, c_uint64)

    @cached_property
    def set_stop(self) -> Callable[..., Any]:
        return self._function("set_stop", None, c_void_p, c_int)

    @cached_property
    def idle(self) -> Callable[..., Any]:
        return self._function("idle", None, c_void_p)

    def count_states(self) -> int:
        """An older library has none, and lacks the function."""
        is_known = hasattr(self._loaded, f"{self._prefix}_state_count")
        return self._function("state_count", c_int)() if is_known else 0

    @cached_property
    def truncate_state(self) -> Callable[..., Any]:
        return self._function("truncate_state", c_int, c_void_p, c_int64)

    def find_output(self, session: int, index: int) -> tuple[tuple[int, ...], int]:
        """The shape and the address of an output that the last run left in the session."""
        own = self._describe_output(session, index).contents
        return tuple(own.shape[: own.rank]), self._output_data(session, index)

    def set_shapes(self, session: int, shapes: Shapes) -> Shapes:
        """Takes the inputs' shapes, which must have the right ranks, and returns those of the outputs."""
        sizes = array("q", chain.from_iterable(shapes))
        offsets = (sizes.itemsize * len(shape) for shape in shapes)
        pointers = array("Q", accumulate(offsets, initial=sizes.buffer_info()[0]))
        if code := self._set_shapes(session, pointers.buffer_info()[0]):
            raise ValueError(self.strerror(code).decode(errors="replace"))
        outputs = (self._describe_output(session, index).contents for index in range(self._output_count))
        return [tuple(own.shape[: own.rank]) for own in outputs]

    def _function(self, name: str, result: type[Any] | None, *arguments: type[Any]) -> Callable[..., Any]:
        return ctypes.CFUNCTYPE(result, *arguments)((f"{self._prefix}_{name}", self._loaded))

    def describe(self, session: int, side: str) -> list[TensorInfo]:
        """`side` is "input" or "output"."""
        describe = self._function(side, POINTER(_Description), c_void_p, c_int)
        tensors = []
        for index in range(self._function(f"{side}_count", c_int)()):
            own = describe(session, index).contents
            word, dtype = _TYPES[own.type]
            name = own.name.decode(errors="surrogateescape")
            tensors.append(TensorInfo(name, f"tensor({word})", own.shape[: own.rank], np.dtype(dtype)))
        return tensors

    def unload(self) -> None:
        _ctypes.dlclose(self._loaded._handle)
