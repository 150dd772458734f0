"""Shorthand for writing ONNX files node by node."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

LOCAL = "local"
X = np.array([[-2.0, -1.0, 0.5], [1.0, 2.0, 3.0]], np.float32)


def value(name, shape=None, kind=onnx.TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def weight(name, values, dtype=np.float32):
    return numpy_helper.from_array(np.asarray(values, dtype), name)


def node(line, *references, **attributes):
    """From "y z = Operator a _ b", where _ is an omitted input and local.F a function."""
    outputs, rest = line.split(" = ")
    operator, *inputs = rest.split()
    domain, _, operator = operator.rpartition(".")
    inputs = ["" if name == "_" else name for name in inputs]
    made = helper.make_node(operator, inputs, outputs.split(), domain=domain, **attributes)
    made.attribute.extend(references)
    return made


def refer(name, to, kind=onnx.AttributeProto.FLOAT):
    return onnx.AttributeProto(name=name, ref_attr_name=to, type=kind)


def branch(output, *nodes):
    return helper.make_graph(nodes, "branch", [], [value(output)])


def function(signature, *nodes, opset=17):
    head = node(signature)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(LOCAL, 1)]
    return helper.make_function(LOCAL, head.op_type, head.input, head.output, nodes, opsets)


def with_field(message, number, data):
    """Sets a field that Debian's onnx is too old to know."""
    assert len(data) < 128
    message.MergeFromString(bytes([number << 3 | 2, len(data)]) + data)
    return message


def save(cli, *nodes, inputs=None, outputs=("y",), weights=(), functions=(), opset=17, name="m.onnx", **more):
    inputs = [value("x", X.shape)] if inputs is None else inputs
    outputs = [value(output) if isinstance(output, str) else output for output in outputs]
    graph = helper.make_graph(nodes, "graph", inputs, outputs, weights, **more)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(LOCAL, 1)]
    model = helper.make_model(graph, opset_imports=opsets, functions=functions, producer_name="test")
    (cli.folder / name).write_bytes(model.SerializeToString())
    return name


def computes(cli, model, expected, *options, inputs=None):
    cli.apply(model, *options)
    cli.check({"x": X} if inputs is None else inputs, expected)


def is_refused(cli, model, *saying, options=()):
    cli.refuses("tuned", "tasks", model, *options, saying=saying)
