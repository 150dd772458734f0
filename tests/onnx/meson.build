examples_dep = declare_dependency(
  link_with: static_library('examples', files('support/examples.c'), dependencies: [onnx_text_dep, suite_dep]),
  dependencies: [onnx_text_dep, onnx_proto_dep],
)
unit_tests += [
  ['onnx', 'cases', [onnx_text_dep]],
  ['onnx', 'containers', [examples_dep]],
  ['onnx', 'control_flow', [examples_dep]],
  ['onnx', 'load', [onnx_text_dep]],
  ['onnx', 'long_axes', [onnx_text_dep]],
  ['onnx', 'microsoft', [examples_dep]],
  ['onnx', 'open_sizes', [onnx_text_dep, onnx_proto_dep]],
  ['onnx', 'operands', [examples_dep]],
  ['onnx', 'operators', [examples_dep]],
  ['onnx', 'quantisation', [examples_dep]],
  ['onnx', 'random', [examples_dep]],
  ['onnx', 'routines', [examples_dep]],
  ['onnx', 'sequence', [examples_dep]],
  ['onnx', 'values', [examples_dep]],
  ['onnx', 'spatial', [examples_dep]],
]
