"""Compares a library's first results with PyTorch's, since the exporter mistranslates some operators."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from .._programs import Option
from .operators import value_of

_COMPARED_SHAPES = 3  # if sizes are open, since an export may be right for its example alone
# As shares of a result's largest value. They are far above rounding errors.
_TOLERANCE, _NARROW_TOLERANCE = 1e-3, 1e-1


def _agrees(actual: torch.Tensor, expected: torch.Tensor, tolerance: float) -> bool:
    if actual.shape != expected.shape or not expected.is_floating_point() or not expected.numel():
        return bool(torch.equal(actual, expected))
    largest = float(expected.nan_to_num(0, 0, 0).abs().max())
    return bool(torch.allclose(actual, expected, rtol=0, atol=tolerance * largest, equal_nan=True))


class Comparison:
    def __init__(self, part: GraphModule, options: Mapping[str, Option], has_open_sizes: bool) -> None:
        types = {getattr(value_of(node), "dtype", None) for node in part.graph.nodes}
        is_narrow = types & {torch.float16, torch.bfloat16} or options.get("precision", "f32") != "f32"
        self._part, self._tolerance = part, _NARROW_TOLERANCE if is_narrow else _TOLERANCE
        self._wanted = _COMPARED_SHAPES if has_open_sizes else 1
        self._compared: set[tuple[Any, ...]] = set()
        self.is_done = False

    def accepts(self, arguments: Sequence[Any], results: Sequence[torch.Tensor]) -> bool:
        shapes = tuple(getattr(own, "shape", own) for own in arguments)
        if shapes in self._compared:
            return True
        pairs = zip(results, self._part.forward(*arguments), strict=True)
        if not all(_agrees(actual, expected, self._tolerance) for actual, expected in pairs):
            return False
        self._compared.add(shapes)
        self.is_done = len(self._compared) >= self._wanted
        return True
