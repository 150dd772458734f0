"""Notices when the tensors that a library holds as constants have changed."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from operator import attrgetter

import numpy as np
import torch

# Where in a tensor's memory a word is watched, as shares of its length. Each costs a cache miss in each call.
_SAMPLED_SHARES = (0.0, 0.382, 0.764, 1.0)
_WORD_BYTES = 8

_version = attrgetter("_version")


def _sampled_addresses(tensor: torch.Tensor) -> list[int]:
    if not tensor.numel():
        return []
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    size = tensor.element_size()
    return [tensor.data_ptr() + int(share * last) * size for share in _SAMPLED_SHARES]


class _Samples:
    """A few words of each tensor, which one call of NumPy reads, through an array that spans them all."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        found = [(n, at) for n, tensor in enumerate(tensors) for at in _sampled_addresses(tensor)]
        self.owners, addresses = np.array(found, np.int64).reshape(-1, 2).T
        first, last = (int(addresses.min()), int(addresses.max())) if found else (0, 0)
        start = first - first % _WORD_BYTES
        span = (ctypes.c_uint64 * ((last - start) // _WORD_BYTES + 1)).from_address(start or _WORD_BYTES)
        self._memory = np.frombuffer(memoryview(span), np.uint64)
        self._indices = (addresses - start) // _WORD_BYTES

        # A word may also hold bytes of a neighbour, which a mask hides.
        sizes = [tensors[n].element_size() for n in self.owners]
        masks = [
            (256**size - 1) << 8 * (at % _WORD_BYTES) for size, (_, at) in zip(sizes, found, strict=True)
        ]
        self._masks = np.array([mask % 256**_WORD_BYTES for mask in masks], np.uint64)

    def read(self) -> bytes:
        """The tensors must still have the memory that they had."""
        return bytes((self._memory.take(self._indices) & self._masks).data)


class Snapshot:
    """Of some tensors, which it does not keep alive. `on_death` is called when one, or its memory, is freed.

    PyTorch counts changes in place. It misses those through `.data` or NumPy, and the running statistics of
    a batch norm. Those nearly always rewrite a whole tensor, so samples of the values show them.
    """

    def __init__(self, tensors: Sequence[torch.Tensor], on_death: Callable[[object], object]) -> None:
        self._addresses = list(map(torch.Tensor.data_ptr, tensors))
        self._versions = list(map(_version, tensors))
        self._samples = _Samples(tensors)
        self._values = self._samples.read()
        self._tensors = [weakref.ref(tensor, on_death) for tensor in tensors]
        self._storages = [weakref.ref(tensor.untyped_storage(), on_death) for tensor in tensors]

    def is_current(self, tensors: Sequence[torch.Tensor]) -> bool:
        return (
            list(map(torch.Tensor.data_ptr, tensors)) == self._addresses
            and list(map(_version, tensors)) == self._versions
            and self._samples.read() == self._values
        )

    def find_changed(self) -> set[int]:
        """The positions of the tensors that are not as they were, or are gone."""
        tensors = [own() for own in self._tensors]
        moved = {
            n
            for n, tensor in enumerate(tensors)
            if tensor is None or self._storages[n]() is None or tensor.data_ptr() != self._addresses[n]
        }
        if moved:
            return moved
        differs = np.frombuffer(self._samples.read(), np.uint64) != np.frombuffer(self._values, np.uint64)
        counted = {n for n, tensor in enumerate(tensors) if _version(tensor) != self._versions[n]}
        return counted | set(self._samples.owners[differs].tolist())
