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
      'analysis/balance.c',
      'analysis/calibration.c',
      'analysis/clipping.c',
      'analysis/engine.c',
      'analysis/sensitivity.c',
      'analysis/weights.c',
      'network/batch_norm.c',
      'network/network.c',
      'quantize.c',
      'request/config.c',
      'samples/images.c',
      'samples/magick.c',
      'samples/orientation.c',
      'samples/sample_files.c',
      'samples/sample_tensors.c',
      'samples/samples.c',
      'writer/file_kind.c',
      'writer/opset.c',
      'writer/qdq.c',
      'writer/writer.c',
    ),
    c_args: '-DTUNED_MAGICK_SONAME="@0@"'.format(magick_soname),
    dependencies: [quantize_needs, onnx_proto_dep, magick.partial_dependency(compile_args: true)],
  ),
  dependencies: quantize_needs,
)
