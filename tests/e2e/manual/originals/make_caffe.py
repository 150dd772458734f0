"""Writes deploy.prototxt and net.caffemodel, with an input and the result that Caffe's layers define."""

from pathlib import Path

import numpy as np
from caffe2onnx.proto.caffe_upsample_pb2 import NetParameter
from google.protobuf import text_format

DEFINITION = """name: "small"
layer { name: "data" type: "Input" top: "data" input_param { shape { dim: 1 dim: 3 dim: 6 dim: 6 } } }
layer {
  name: "conv" type: "Convolution" bottom: "data" top: "conv"
  convolution_param { num_output: 4 kernel_size: 3 }
}
layer { name: "relu" type: "ReLU" bottom: "conv" top: "conv" }
layer {
  name: "pool" type: "Pooling" bottom: "conv" top: "pool"
  pooling_param { pool: MAX kernel_size: 2 stride: 2 }
}
layer { name: "y" type: "InnerProduct" bottom: "pool" top: "y" inner_product_param { num_output: 5 } }
"""
random = np.random.default_rng(0)
image, filters, shifts, matrix, biases = (
    random.standard_normal(shape, np.float32) for shape in [(1, 3, 6, 6), (4, 3, 3, 3), 4, (5, 16), 5]
)

net = text_format.Parse(DEFINITION, NetParameter())
for layer in net.layer:
    for values in {"conv": [filters, shifts], "y": [matrix, biases]}.get(layer.name, []):
        layer.blobs.add(data=values.ravel()).shape.dim.extend(values.shape)
Path("deploy.prototxt").write_text(DEFINITION)
Path("net.caffemodel").write_bytes(net.SerializeToString())

windows = np.lib.stride_tricks.sliding_window_view(image[0], (3, 3), (1, 2))
hidden = np.maximum(np.einsum("cyxrs,kcrs->kyx", windows, filters) + shifts[:, None, None], 0)
pooled = hidden.reshape(4, 2, 2, 2, 2).max((2, 4))
np.savez("inputs", data_input=image)
np.savez("expected", y=(matrix @ pooled.ravel() + biases)[None])
