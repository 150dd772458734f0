"""ONNX Runtime in the mode in which int8 sums do not saturate on processors without VNNI."""

from pathlib import Path

from bench.shared.engines import Infer, Loaded, Setup, ort

EXACT = {"session.x64quantprecision": "1"}


def load(setup: Setup) -> Loaded:
    return ort.load(setup, EXACT)


def load_open(file: Path, threads: int) -> Infer:
    return ort.load_open(file, threads, EXACT)
