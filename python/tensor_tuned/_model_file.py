"""What an ONNX file says of itself. Its nodes and weights are skipped, so this takes a millisecond or two."""

import mmap
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

from ._library import PathLike

Dimension: TypeAlias = int | str | None
Declared: TypeAlias = dict[str, list[Dimension]]
_Buffer: TypeAlias = bytes | mmap.mmap

_VARINT, _WITH_LENGTH = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


@dataclass
class ModelMetadata:
    """As in ONNX Runtime."""

    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class _Message:
    """A stretch of the file, in the wire format of Protocol Buffers. apply-best has found it well formed."""

    def __init__(self, data: _Buffer, start: int, end: int) -> None:
        self._data, self._span = data, slice(start, end)

    def _varint(self, at: int) -> tuple[int, int]:
        value = shift = 0
        while True:
            byte = self._data[at]
            value, shift, at = value | (byte & 0x7F) << shift, shift + 7, at + 1
            if byte < 0x80:
                return value - (value >> 63 << 64), at

    @cached_property
    def _fields(self) -> dict[int, list["int | _Message"]]:
        fields: dict[int, list[int | _Message]] = {}
        at = self._span.start
        while at < self._span.stop:
            tag, at = self._varint(at)
            if tag & 7 in _FIXED_BYTES:
                at += _FIXED_BYTES[tag & 7]
                continue
            value, at = self._varint(at)
            end = at + value if tag & 7 == _WITH_LENGTH else at
            fields.setdefault(tag >> 3, []).append(
                value if tag & 7 == _VARINT else _Message(self._data, at, end)
            )
            at = end
        return fields

    def messages(self, *path: int) -> list["_Message"]:
        found = [own for own in self._fields.get(path[0], []) if isinstance(own, _Message)]
        return [inner for own in found for inner in own.messages(*path[1:])] if path[1:] else found

    def text(self, *path: int) -> str:
        found = self.messages(*path)
        return self._data[found[-1]._span].decode(errors="surrogateescape") if found else ""

    def number(self, number: int) -> int | None:
        return next((own for own in self._fields.get(number, []) if isinstance(own, int)), None)


def _dimension(dimension: _Message) -> Dimension:
    length = dimension.number(1)
    return length if length is not None and length >= 0 else dimension.text(2) or None


def read_model_file(model: PathLike | bytes) -> tuple[ModelMetadata, Declared]:
    """Its metadata, and the shape that it declares for each input and output."""
    if isinstance(model, bytes):
        return _read(_Message(model, 0, len(model)))
    if os.fspath(model).lower().endswith(".te"):
        return ModelMetadata(), {}
    with Path(model).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return _read(_Message(data, 0, len(data)))


def _read(model: _Message) -> tuple[ModelMetadata, Declared]:
    metadata = ModelMetadata(
        producer_name=model.text(2),
        graph_name=model.text(7, 2),
        domain=model.text(4),
        description=model.text(6),
        graph_description=model.text(7, 10),
        version=model.number(5) or 0,
        custom_metadata_map={entry.text(1): entry.text(2) for entry in model.messages(14)},
    )
    values = model.messages(7, 12) + model.messages(7, 11)
    return metadata, {own.text(1): list(map(_dimension, own.messages(2, 1, 2, 1))) for own in values}
