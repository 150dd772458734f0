"""Rewrites the two things in BERT-like models that pnnx cannot turn into a model for ncnn."""

import numpy as np
import onnx

from bench.shared.sample import Tensors

MIN_TABLE_ROWS = 16


def lengthen_tables(graph: onnx.GraphProto) -> None:
    """pnnx runs the model on made-up indices, and crashes on a table as short as that of the token types."""
    inputs = {value.name for value in graph.input}
    tables = {node.input[0] for node in graph.node if node.op_type == "Gather" and node.input[1] in inputs}
    for tensor in graph.initializer:
        if tensor.name in tables and len(tensor.dims) == 2 and tensor.dims[0] < MIN_TABLE_ROWS:
            padding = [(0, MIN_TABLE_ROWS - tensor.dims[0]), (0, 0)]
            rows = np.pad(onnx.numpy_helper.to_array(tensor), padding)
            tensor.CopyFrom(onnx.numpy_helper.from_array(rows, tensor.name))


def cast_to_float(graph: onnx.GraphProto, name: str) -> onnx.NodeProto | None:
    """The cast that is all that becomes of this value, new axes apart."""
    readers = [node for node in graph.node if name in node.input]
    if len(readers) != 1 or readers[0].input[0] != name:
        return None
    node = readers[0]
    if node.op_type == "Unsqueeze":
        return cast_to_float(graph, node.output[0])
    is_to_float = any(field.name == "to" and field.i == onnx.TensorProto.FLOAT for field in node.attribute)
    return node if node.op_type == "Cast" and is_to_float else None


def take_masks_as_floats(graph: onnx.GraphProto, inputs: Tensors) -> Tensors:
    """ncnn cannot cast integers, so its caller does. Returns the inputs in their new types."""
    retyped = dict(inputs)
    for value in graph.input:
        if value.name in inputs and (cast := cast_to_float(graph, value.name)):
            cast.op_type = "Identity"
            del cast.attribute[:], graph.value_info[:]
            value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
            retyped[value.name] = inputs[value.name].astype(np.float32)
    return retyped
