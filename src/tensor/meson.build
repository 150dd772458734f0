protobuf_c = dependency('libprotobuf-c', include_type: 'system')
protoc = find_program('protoc-c')
tensor_proto_folder = meson.current_source_dir()
tensor_proto = custom_target(
  input: 'tensor.proto',
  output: ['tensor.pb-c.c', 'tensor.pb-c.h'],
  command: [protoc, '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', 'tensor.proto'],
)

tensor_dep = declare_dependency(
  link_with: static_library(
    'tensor',
    files('bit_fields.c', 'npy.c', 'permute.c', 'proto.c', 'tensor.c'),
    tensor_proto,
    dependencies: [base_dep, protobuf_c],
  ),
  dependencies: base_dep,
)

# For those who include tensor/proto.h.
tensor_proto_dep = declare_dependency(
  sources: tensor_proto[1],
  include_directories: include_directories('.'),
  dependencies: [tensor_dep, protobuf_c],
)
