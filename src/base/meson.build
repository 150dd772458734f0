base_needs = [glib, cjson, libm]
base_dep = declare_dependency(
  link_with: static_library(
    'base',
    files(
      'arena.c',
      'cpu.c',
      'destination.c',
      'dtype.c',
      'embedded.c',
      'error.c',
      'file.c',
      'json.c',
      'json_syntax.c',
      'shape.c',
      'size.c',
      'size_bounds.c',
      'size_terms.c',
      'sym_shape.c',
      'temporary.c',
      'text.c',
    ),
    include_directories: includes,
    dependencies: base_needs,
  ),
  include_directories: includes,
  dependencies: base_needs,
)
