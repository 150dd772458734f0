quantize_needs = [onnx_dep, apply_dep, loader_dep]
quantize_dep = declare_dependency(
  link_with: static_library(
    'quantize',
    files(
      'balance.c',
      'batch_norm.c',
  'calibration.c',
      'clipping.c',
      'config.c',
      'engine.c',
      'file_kind.c',
      'images.c',
      'network.c',
      'opset.c',
      'qdq.c',
      'quantize.c',
      'sample_files.c',
      'samples.c',
      'sensitivity.c',
      'weights.c',
      'writer.c',
    ),
    dependencies: [quantize_needs, onnx_proto_dep, dependency('stb', include_type: 'system')],
  ),
  dependencies: quantize_needs,
)
