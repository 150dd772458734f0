"""How far a request's outputs are from the reference's, and how far they may be."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from library import Array
from network import TOLERANCE, relative_error

Outputs = list[Array]


@dataclass
class Check:
    measure: Callable[[Outputs, Outputs], float]
    tolerance: float = TOLERANCE

    def error(self, actual: Outputs, expected: Outputs) -> float:
        if [array.shape for array in actual] != [array.shape for array in expected]:
            return math.inf
        error = self.measure(actual, expected)
        return math.inf if math.isnan(error) else error


def largest_error(actual: Outputs, expected: Outputs) -> float:
    return max(map(relative_error, actual, expected))


def norm_error(actual: Outputs, expected: Outputs) -> float:
    pairs = zip(actual, expected, strict=True)
    return float(np.max([np.linalg.norm(own - other) / np.linalg.norm(other) for own, other in pairs]))


def detection_error(actual: Outputs, expected: Outputs) -> float:
    """Two scores that differ in their last bits may come in either order, so each expected detection is
    compared with the nearest, by the first three outputs: its box, its score and its class."""
    if not len(expected[0]):
        return 0.0
    own, other = (np.column_stack(outputs[:3]) for outputs in (actual, expected))
    nearest = np.abs(other[:, None] - own).max(2).argmin(1)
    return largest_error([array[nearest] for array in actual], expected)


ELEMENTS = Check(largest_error)
DETECTIONS = Check(detection_error)
# A model that quantises its activations as it runs turns a last bit into a whole step, in layer after layer.
# On MiniLM's mix, OpenVINO and ONNX Runtime agree closely on some requests, and differ by up to 0.16 of the
# norm, and a third of the largest value, on others. So only the norm can tell such a model's faults.
QUANTISED = Check(norm_error, 0.25)
