"""The inputs of many requests in one file, which the engines' processes map and so share."""

import json
from pathlib import Path

import numpy as np

from bench.shared.sample import Tensors
from library import CACHE_LINE_BYTES


def save_feeds(path: Path, feeds: list[Tensors]) -> None:
    """An array that several requests have is stored once, so that it stays in the processor's cache."""
    offsets: dict[int, int] = {}
    with path.open("wb") as file:
        for array in (array for feed in feeds for array in feed.values()):
            if id(array) not in offsets:
                offsets[id(array)] = file.tell()
                file.write(array.tobytes() + bytes(-array.nbytes % CACHE_LINE_BYTES))
    index = [{name: (a.shape, a.dtype.str, offsets[id(a)]) for name, a in feed.items()} for feed in feeds]
    path.with_suffix(".json").write_text(json.dumps(index))


def load_feeds(path: Path) -> list[Tensors]:
    memory = np.memmap(path, mode="c")  # OpenVINO copies an input that is read-only
    memory.max()  # makes it resident now, so that it does not count as the engine's memory
    return [
        {name: np.ndarray(shape, dtype, memory, offset) for name, (shape, dtype, offset) in feed.items()}
        for feed in json.loads(path.with_suffix(".json").read_text())
    ]
