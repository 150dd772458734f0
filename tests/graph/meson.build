onnx_text_dep = declare_dependency(
  link_with: static_library('onnx_text', files('interpret.c', 'onnx_text.c'), dependencies: [onnx_proto_dep, suite_dep]),
  dependencies: onnx_dep,
)
foreach name : ['merge', 'passes', 'patterns', 'views']
  unit_tests += [['graph', name, [onnx_text_dep]]]
endforeach
unit_tests += [['graph', 'traffic', [graph_dep]]]
