"""How far a request's outputs are from the reference's, and how far they may be."""

import math

import numpy as np

from library import Array
from network import TOLERANCE, relative_error

# A model that quantises its activations as it runs turns a last bit into a whole step, in layer after layer.
# On MiniLM's mix, OpenVINO and ONNX Runtime agree closely on some requests, and differ by up to 0.16 of the
# norm, and a third of the largest value, on others. So only the norm can tell such a model's faults.
INT8_TOLERANCE = 0.25


def norm_error(actual: Array, expected: Array) -> float:
    error = float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
    return math.inf if math.isnan(error) else error


def largest_error(actual: list[Array], expected: list[Array], is_int8: bool) -> float:
    if [array.shape for array in actual] != [array.shape for array in expected]:
        return math.inf
    return max(map(norm_error if is_int8 else relative_error, actual, expected))


def tolerance(is_int8: bool) -> float:
    return INT8_TOLERANCE if is_int8 else TOLERANCE
