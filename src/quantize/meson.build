# GraphicsMagick is loaded at run time, under the name that linking it would have recorded.
magick = dependency('GraphicsMagick', version: '>=1.3.35', include_type: 'system')
magick_soname = run_command(
  'objdump',
  '-p',
  magick.get_variable('libdir') / 'libGraphicsMagick.so',
  check: true,
).stdout().split('SONAME')[1].split()[0]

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
      'magick.c',
      'network.c',
      'opset.c',
      'orientation.c',
      'qdq.c',
      'quantize.c',
      'sample_files.c',
      'sample_tensors.c',
      'samples.c',
      'sensitivity.c',
      'weights.c',
      'writer.c',
    ),
    c_args: '-DTUNED_MAGICK_SONAME="@0@"'.format(magick_soname),
    dependencies: [quantize_needs, onnx_proto_dep, magick.partial_dependency(compile_args: true)],
  ),
  dependencies: quantize_needs,
)
