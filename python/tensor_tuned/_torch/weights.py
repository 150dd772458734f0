"""Notices when the tensors that a library holds as constants have changed."""

import weakref
from collections.abc import Callable, Mapping, Sequence

import torch

from . import memory


def _span(tensor: torch.Tensor) -> range:
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    start = tensor.data_ptr()
    return range(start, start + (last + 1) * tensor.element_size() if tensor.numel() else start)


def find_costly(tensors: Mapping[int, torch.Tensor]) -> set[int]:
    """The keys of those that each check would have to read in full."""
    keys = list(tensors)
    return {keys[n] for n in memory.find_unmarked(list(map(_span, tensors.values())))}


class Snapshot:
    """Of some tensors, which it does not keep alive. `on_death` is called when one, or its memory, is freed.

    PyTorch counts changes in place. It misses those through `.data` or NumPy, the running statistics of a
    batch norm, and all to a tensor made in inference mode. So their memory is watched too, unless frozen.
    """

    def __init__(
        self, tensors: Sequence[torch.Tensor], is_frozen: bool, on_death: Callable[[], object]
    ) -> None:
        self._addresses = list(map(torch.Tensor.data_ptr, tensors))
        self._versions = {n: own._version for n, own in enumerate(tensors) if not own.is_inference()}
        self._watches = watches = [] if is_frozen else [memory.Watch(list(map(_span, tensors)))]

        def end(_: object) -> None:  # it does not refer to `self`, which would then outlive its library
            on_death()
            watches.clear()  # with its copies

        self._tensors = [weakref.ref(tensor, end) for tensor in tensors]
        self._storages = [weakref.ref(tensor.untyped_storage(), end) for tensor in tensors]

    def _find_written(self, tensors: Sequence[torch.Tensor]) -> set[int]:
        counted = {n for n, version in self._versions.items() if tensors[n]._version != version}
        return counted.union(*(watch.find_written() for watch in self._watches))

    def is_current(self, tensors: Sequence[torch.Tensor]) -> bool:
        is_in_place = list(map(torch.Tensor.data_ptr, tensors)) == self._addresses
        return is_in_place and not self._find_written(tensors)

    def find_changed(self) -> set[int]:
        """The positions of the tensors that are not as they were, or are gone."""
        tensors = [own() for own in self._tensors]
        moved = {
            n
            for n, tensor in enumerate(tensors)
            if tensor is None or self._storages[n]() is None or tensor.data_ptr() != self._addresses[n]
        }
        return moved or self._find_written(tensors)
