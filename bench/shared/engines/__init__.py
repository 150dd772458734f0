"""The engines that can be timed. Each module has `load(setup) -> Loaded`, and runs in its own process.

Those that take any size also have `load_open(file, threads) -> Infer`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from library import Array

Infer = Callable[[dict[str, Array]], list[Array]]  # from inputs of any size to all outputs


@dataclass
class Setup:
    file: Path
    threads: int
    inputs: dict[str, Array]
    outputs: dict[str, Array]  # zeros, in the model's order


@dataclass
class Loaded:
    run: Callable[[], object]  # what is timed
    read: Callable[[], list[Array]]  # the last run's outputs, which may be flat
    version: str = ""
