model_proto = custom_target(
  input: 'model.proto',
  output: ['model.pb-c.c', 'model.pb-c.h'],
  command: [
    protoc,
    '--proto_path=@CURRENT_SOURCE_DIR@',
    '--proto_path=' + tensor_proto_folder,
    '--c_out=@OUTDIR@',
    'model.proto',
  ],
)

onnx_dep = declare_dependency(
  link_with: static_library(
    'onnx',
    files(
      'bindings.c',
      'catalog.c',
      'dimension.c',
      'external.c',
      'file.c',
      'findings.c',
      'functions.c',
      'import.c',
      'inputs.c',
      'load.c',
      'load_te.c',
      'node_order.c',
      'variants.c',
      'op.c',
      'operator.c',
      'operator_list.c',
      'operators/activation.c',
      'operators/convolution.c',
      'operators/determinant.c',
      'operators/elementwise.c',
      'operators/formula.c',
      'operators/loss.c',
      'operators/matrix.c',
      'operators/movement.c',
      'operators/normalization.c',
      'operators/pooling.c',
      'operators/reduction.c',
      'operators/resize.c',
      'operators/shape.c',
      'operators/signal.c',
      'operators/trigonometry.c',
      'operators/window.c',
      'scope.c',
      'survey.c',
    ),
    model_proto,
    dependencies: [graph_dep, tensor_proto_dep],
  ),
  dependencies: graph_dep,
)

# For tests that write ONNX files, or read the operator table.
onnx_proto_dep = declare_dependency(
  sources: model_proto[1],
  include_directories: include_directories('.'),
  dependencies: [onnx_dep, tensor_proto_dep],
)
