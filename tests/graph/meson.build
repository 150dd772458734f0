sketch_dep = declare_dependency(
  link_with: static_library('sketch', files('interpret.c', 'sketch.c'), dependencies: [onnx_proto_dep, suite_dep]),
  dependencies: onnx_dep,
)
unit_tests += [['graph', 'passes', [sketch_dep]], ['graph', 'patterns', [sketch_dep]]]
