unit_tests += [
  ['onnx', 'cases', [sketch_dep]],
  ['onnx', 'load', [sketch_dep]],
  ['onnx', 'operators', [sketch_dep, onnx_proto_dep]],
]
