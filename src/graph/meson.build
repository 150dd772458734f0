graph_dep = declare_dependency(
  link_with: static_library(
    'graph',
    files(
      'access.c',
      'builder.c',
      'common.c',
      'constants.c',
      'flatten.c',
      'fuse.c',
      'graph.c',
      'layout.c',
      'passes.c',
      'scales.c',
      'tasks.c',
      'unshare.c',
    ),
    dependencies: [te_dep, tensor_dep],
  ),
  dependencies: [te_dep, tensor_dep],
)
