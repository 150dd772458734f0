"""A library whose cache is a state. Its capacity and its variant were settled when it was built."""

from pathlib import Path

import numpy as np

import tensor_tuned
from library import Array


class OurDecoder:
    def __init__(self, file: Path, threads: int, capacity: int, _variant: str) -> None:
        self.session = tensor_tuned.Session(file, threads)
        self.has_mask = any(info.name == "attention_mask" for info in self.session.get_inputs())
        self.mask, self.length = np.ones((1, capacity), np.int64), 0

    def feed(self, tokens: Array) -> Array:
        self.length += len(tokens)
        feed = {"input_ids": tokens[None]}
        if self.has_mask:
            feed["attention_mask"] = self.mask[:, : self.length]
        [logits] = self.session.run(None, feed)
        return logits.reshape(-1, logits.shape[-1])

    def truncate(self, length: int) -> None:
        self.length = length
        if length:
            self.session.truncate_state(length)
        else:
            self.session.reset_state()


load = OurDecoder
