"""OpenVINO on a stateful model, with its defaults: fused attention, and activations and a cache in 8 bits."""

from pathlib import Path

import numpy as np
import openvino
from openvino import opset13

from bench.shared.engines.openvino import compile_file, native_infer
from library import Array


def keep_last_position(model: openvino.Model) -> None:
    """As OpenVINO GenAI does when it loads a model."""
    head = model.output("logits").get_node().input_value(0).get_node()
    if head.get_type_name() != "MatMul":
        raise RuntimeError(f"the logits come from a {head.get_type_name()}")
    head.input(0).replace_source_output(opset13.slice(head.input_value(0), [-1], [-2], [-1], [1]).output(0))
    model.validate_nodes_and_infer_types()


class OpenVinoDecoder:
    def __init__(self, file: Path, threads: int, capacity: int, _variant: str) -> None:
        model = openvino.Core().read_model(file)
        keep_last_position(model)
        compiled = compile_file(model, threads, is_profiled=False, is_f32=False)
        self.request = compiled.create_infer_request()
        self.infer = native_infer(self.request)
        self.request.set_tensor("beam_idx", openvino.Tensor(np.zeros(1, np.int32)))
        self.mask, self.positions = np.ones((1, capacity), np.int64), np.arange(capacity)[None]
        self.length = 0

    def feed(self, tokens: Array) -> Array:
        start, self.length = self.length, self.length + len(tokens)
        self.request.set_tensor("input_ids", openvino.Tensor(tokens[None]))
        self.request.set_tensor("attention_mask", openvino.Tensor(self.mask[:, : self.length]))
        self.request.set_tensor("position_ids", openvino.Tensor(self.positions[:, start : self.length]))
        self.infer()
        return np.asarray(self.request.get_tensor("logits").data[0])

    def truncate(self, length: int) -> None:
        self.length = length
        for cache in self.request.query_state():
            if length:
                cache.state = openvino.Tensor(cache.state.data[:, :, :length].copy())
            else:
                cache.reset()


load = OpenVinoDecoder
