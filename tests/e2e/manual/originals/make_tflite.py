"""Writes model.tflite, a convolution and a pool, with an input and LiteRT's result for it."""

from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

random = np.random.default_rng(0)
model, graph = schema.ModelT(), schema.SubGraphT()
model.version, model.subgraphs, model.buffers, model.operatorCodes = 3, [graph], [schema.BufferT()], []
graph.tensors, graph.operators = [], []


def filled(table, **fields):
    vars(table).update(fields)
    return table


def tensor(name, shape, is_weight=False):
    buffer = len(model.buffers) if is_weight else 0
    if is_weight:
        values = random.standard_normal(shape, np.float32)
        model.buffers.append(filled(schema.BufferT(), data=values.view(np.uint8).ravel()))
    graph.tensors.append(filled(schema.TensorT(), name=name, shape=shape, buffer=buffer))
    return len(graph.tensors) - 1


def operator(code, inputs, output, options):
    kind = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
    made = filled(schema.OperatorT(), opcodeIndex=len(model.operatorCodes), inputs=inputs, outputs=[output])
    graph.operators.append(filled(made, builtinOptionsType=kind, builtinOptions=options))
    model.operatorCodes.append(filled(schema.OperatorCodeT(), builtinCode=code, deprecatedBuiltinCode=code))


x, hidden, y = tensor("x", [1, 6, 8, 3]), tensor("hidden", [1, 6, 8, 5]), tensor("y", [1, 3, 4, 5])
graph.inputs, graph.outputs = [x], [y]
relu = schema.ActivationFunctionType.RELU
convolution = filled(schema.Conv2DOptionsT(), strideH=1, strideW=1, fusedActivationFunction=relu)
weights = [tensor("filter", [5, 3, 3, 3], True), tensor("bias", [5], True)]
operator(schema.BuiltinOperator.CONV_2D, [x, *weights], hidden, convolution)
pool = filled(schema.Pool2DOptionsT(), strideH=2, strideW=2, filterHeight=2, filterWidth=2)
operator(schema.BuiltinOperator.MAX_POOL_2D, [hidden], y, pool)

builder = flatbuffers.Builder()
builder.Finish(model.Pack(builder), b"TFL3")
Path("model.tflite").write_bytes(builder.Output())

image = random.standard_normal((1, 6, 8, 3), np.float32)
interpreter = Interpreter("model.tflite")
interpreter.allocate_tensors()
interpreter.set_tensor(x, image)
interpreter.invoke()
np.savez("inputs", x=image.transpose(0, 3, 1, 2))
np.savez("expected", y=interpreter.get_tensor(y).transpose(0, 3, 1, 2))
