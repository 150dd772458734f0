examples_dep = declare_dependency(
  link_with: static_library('examples', files('support/examples.c'), dependencies: [sketch_dep, suite_dep]),
  dependencies: [sketch_dep, onnx_proto_dep],
)
unit_tests += [
  ['onnx', 'cases', [sketch_dep]],
  ['onnx', 'load', [sketch_dep]],
  ['onnx', 'long_axes', [sketch_dep]],
  ['onnx', 'operators', [examples_dep]],
  ['onnx', 'quantisation', [examples_dep]],
  ['onnx', 'sequence', [examples_dep]],
  ['onnx', 'values', [examples_dep]],
  ['onnx', 'spatial', [examples_dep]],
]
