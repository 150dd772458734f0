"""The engines that run a decoder. Each module has `load(file, threads, capacity, variant) -> Decoder`.

The capacity is the most tokens that the cache will have to hold.
"""

import importlib
from pathlib import Path
from typing import Protocol

from library import Array


class Decoder(Protocol):
    def feed(self, tokens: Array) -> Array:
        """Appends tokens to the text. Returns rows of logits, valid until the next call.

        There is a row for each token or only for the last, as the file has it.
        """

    def truncate(self, length: int) -> None:
        """Keeps the first tokens of the text."""


def load_decoder(engine: str, file: Path, threads: int, capacity: int) -> Decoder:
    """An engine's name is its module's, which may be followed by an underscore and a variant."""
    module, _, variant = engine.partition("_")
    decoder: Decoder = importlib.import_module(f"{__name__}.{module}").load(file, threads, capacity, variant)
    return decoder
