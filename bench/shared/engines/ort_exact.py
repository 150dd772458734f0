"""ONNX Runtime in the mode in which int8 sums do not saturate on processors without VNNI."""

from bench.shared.engines import Loaded, Setup, ort


def load(setup: Setup) -> Loaded:
    return ort.load(setup, {"session.x64quantprecision": "1"})
