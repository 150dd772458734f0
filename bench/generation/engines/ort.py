"""ONNX Runtime. On a file of the GenAI builder, past and present are one buffer, which is bound once."""

import json
from pathlib import Path

import numpy as np
import onnxruntime

from bench.generation.engines import Decoder
from bench.shared.engines.ort import open_session
from library import Array


class SharedCacheDecoder:
    def __init__(self, session: onnxruntime.InferenceSession, capacity: int, head_size: int) -> None:
        self.session, self.binding = session, session.io_binding()
        self.mask, self.length = np.ones((1, capacity), np.int64), 0
        self.caches = []
        for past in session.get_inputs():
            if past.name.startswith("past_key_values"):
                cache = np.zeros((1, past.shape[1], capacity, head_size), np.float32)
                place = ("cpu", 0, cache.dtype, cache.shape, cache.ctypes.data)
                self.binding.bind_input(past.name, *place)
                self.binding.bind_output(past.name.replace("past_key_values", "present"), *place)
                self.caches.append(cache)

        _, rows, self.vocabulary = session.get_outputs()[0].shape
        self.is_last = rows == 1
        self.logits = np.empty((0, self.vocabulary), np.float32)

    def feed(self, tokens: Array) -> Array:
        self.length += len(tokens)
        self.binding.bind_cpu_input("input_ids", tokens[None])
        self.binding.bind_cpu_input("attention_mask", self.mask[:, : self.length])
        if len(self.logits) != (rows := 1 if self.is_last else len(tokens)):
            self.logits = np.empty((rows, self.vocabulary), np.float32)
            shape = (1, *self.logits.shape)
            self.binding.bind_output("logits", "cpu", 0, np.float32, shape, self.logits.ctypes.data)
        self.session.run_with_iobinding(self.binding)
        return self.logits

    def truncate(self, length: int) -> None:
        self.length = length


class CopyingDecoder:
    """For a file of examples/export_decoder.py, whose cache grows by Concat. It is not timed."""

    def __init__(self, session: onnxruntime.InferenceSession) -> None:
        self.session = session
        self.past = {
            past.name: np.zeros((1, past.shape[1], 0, past.shape[3]), np.float32)
            for past in session.get_inputs()[1:]
        }

    def feed(self, tokens: Array) -> Array:
        logits, *present = self.session.run(None, {"input_ids": tokens[None]} | self.past)
        self.past = dict(zip(self.past, present, strict=True))
        return np.asarray(logits[0])

    def truncate(self, length: int) -> None:
        self.past = {name: cache[:, :, :length].copy() for name, cache in self.past.items()}


def load(file: Path, threads: int, capacity: int, _variant: str) -> Decoder:
    session, config = open_session(str(file), threads), file.with_name("genai_config.json")
    if not config.exists():
        return CopyingDecoder(session)
    return SharedCacheDecoder(
        session, capacity, json.loads(config.read_text())["model"]["decoder"]["head_size"]
    )
