onnxruntime_headers = get_option('onnxruntime_headers')
if not import('fs').is_file(onnxruntime_headers / 'onnxruntime_ep_c_api.h')
  error('-Donnxruntime_headers=' + onnxruntime_headers + ' lacks the headers of ONNX Runtime 1.24 or later')
endif

provider_needs = [
  cache_dep,
  runtime_dep,
  onnx_proto_dep,
  dependency('dl'),
  declare_dependency(compile_args: ['-isystem', onnxruntime_headers]),
]
provider_dep = declare_dependency(
  link_with: static_library(
    'provider',
    files(
      'compiled_part.c',
      'dense_layers.c',
      'host.c',
      'host_graph.c',
      'host_messages.c',
      'host_session.c',
      'obstacles.c',
      'options.c',
      'parking.c',
      'part_file.c',
      'part_library.c',
      'partition.c',
      'programs.c',
      'provider.c',
    ),
    dependencies: provider_needs,
  ),
  dependencies: provider_needs,
)
