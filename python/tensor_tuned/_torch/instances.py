"""A part's libraries, one for each set of weights. Dynamo gives all instances of a class the same graph."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from .notices import say_once
from .runner import Runner
from .weights import Snapshot, find_costly

# A weight that has cut short the life of more libraries than this becomes an input, so that no loop waits for
# a build in each step. A model that is reloaded now and then keeps its constants.
_MAX_REBUILDS = 2
_SHORT_LIFE_SECONDS = 60
_MATRIX_RANK = 2

_Key = tuple[int, ...]  # the ids of the constants


class _Instance(NamedTuple):
    snapshot: Snapshot
    runner: Runner
    built_at: float


class Instances:
    """Any thread may call `find`, and one at a time `add`. A library is freed along with its weights."""

    def __init__(self, weights: list[int], is_frozen: bool = False) -> None:
        self._is_frozen = is_frozen
        # The positions of the constants among the arguments, and the libraries. They are replaced together.
        self._known: tuple[list[int], dict[_Key, _Instance]] = weights, {}
        self._short_lived: list[tuple[list[int], Snapshot]] = []
        self._rebuilds = Counter[int]()

    def find(self, arguments: Sequence[Any]) -> Runner | None:
        positions, instances = self._known
        weights = [arguments[n] for n in positions]
        instance = instances.get(tuple(map(id, weights)))
        return instance.runner if instance and instance.snapshot.is_current(weights) else None

    def add(self, arguments: Sequence[Any], build: Callable[[Mapping[int, torch.Tensor]], Runner]) -> Runner:
        self._count_changes(arguments)
        self._choose_constants(arguments)

        positions, instances = self._known
        weights = {n: arguments[n] for n in positions}
        key = tuple(map(id, weights.values()))
        snapshot = Snapshot(list(weights.values()), self._is_frozen, lambda: self._retire(key))
        runner = build(weights)
        instances[key] = _Instance(snapshot, runner, time.monotonic())
        return runner

    def _retire(self, key: _Key) -> bool:
        """Returns whether its life was short."""
        positions, instances = self._known
        instance = instances.pop(key, None)
        if not instance or time.monotonic() - instance.built_at > _SHORT_LIFE_SECONDS:
            return False
        self._short_lived.append((positions, instance.snapshot))
        return True

    def _count_changes(self, arguments: Sequence[Any]) -> None:
        """A library with the same parameters was the same module's, though its buffers may be others."""
        positions, instances = self._known
        changed: set[int] = set()
        for key in list(instances):
            replaced = {n for n, old in zip(positions, key, strict=True) if id(arguments[n]) != old}
            if not any(isinstance(arguments[n], torch.nn.Parameter) for n in replaced) and self._retire(key):
                changed |= replaced
        while self._short_lived:
            positions, snapshot = self._short_lived.pop()
            changed |= {positions[n] for n in snapshot.find_changed()}
        self._rebuilds.update(changed)

    def _choose_constants(self, arguments: Sequence[Any]) -> None:
        positions = self._known[0]
        restless = {n for n in positions if self._rebuilds[n] > _MAX_REBUILDS}
        if restless:
            say_once("weights that keep changing are now inputs of their library, which is slower")
        costly = set() if self._is_frozen else find_costly({n: arguments[n] for n in positions})
        if costly:
            say_once(
                "each call reads all weights once more, since they are in shared memory or the system will "
                'not report writes to them; if they never change, pass options={"frozen": True}'
            )
        # Checking a matrix costs about as much as packing it. A convolution gains far more from a constant.
        inputs = restless | {n for n in costly if arguments[n].ndim <= _MATRIX_RANK}
        if inputs:
            self._known = [n for n in positions if n not in inputs], {}
