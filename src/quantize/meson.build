# GraphicsMagick is loaded at run time, under the name that linking it would have recorded.
magick = dependency('GraphicsMagick', version: '>=1.3.35', include_type: 'system')
magick_soname = run_command(
  'objdump',
  '-p',
  magick.get_variable('libdir') / 'libGraphicsMagick.so',
  check: true,
).stdout().split('SONAME')[1].split()[0]

# Its loops must vectorise in any build, and GCC keeps a branch for a comparison that may trap.
block_search = static_library(
  'block_search',
  'blocks/search.c',
  c_args: '-fno-trapping-math',
  override_options: ['optimization=3'],
  dependencies: base_dep,
)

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
      'blocks/importance.c',
      'blocks/layers.c',
      'blocks/matrix.c',
      'blocks/output.c',
      'blocks/rewrite.c',
      'blocks/source.c',
      'network/batch_norm.c',
      'network/network.c',
      'quantize.c',
      'refusals.c',
      'request/config.c',
      'samples/images.c',
      'samples/magick.c',
      'samples/orientation.c',
      'samples/sample_files.c',
      'samples/sample_tensors.c',
      'samples/samples.c',
      'weights_only.c',
      'writer/file_kind.c',
      'writer/opset.c',
      'writer/qdq.c',
      'writer/writer.c',
    ),
    link_with: block_search,
    c_args: '-DTUNED_MAGICK_SONAME="@0@"'.format(magick_soname),
    dependencies: [quantize_needs, onnx_proto_dep, magick.partial_dependency(compile_args: true)],
  ),
  dependencies: quantize_needs,
)
