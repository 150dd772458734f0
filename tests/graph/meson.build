sketch_dep = declare_dependency(
  link_with: static_library('sketch', files('interpret.c', 'sketch.c'), dependencies: [onnx_proto_dep, suite_dep]),
  dependencies: onnx_dep,
)
foreach name : ['merge', 'passes', 'patterns', 'views']
  unit_tests += [['graph', name, [sketch_dep]]]
endforeach
