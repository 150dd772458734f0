builtin_patterns = custom_target(
  input: files('../../configs/patterns/default.json'),
  output: 'builtin_patterns.c',
  command: [embed, 'builtin_patterns', '@OUTPUT@', '@INPUT@'],
)
graph_dep = declare_dependency(
  link_with: static_library(
    'graph',
    builtin_patterns,
    files(
      'access.c',
      'builder.c',
      'common.c',
      'constants.c',
      'flatten.c',
      'evaluate.c',
      'fuse.c',
      'graph.c',
      'layout.c',
      'match.c',
      'passes.c',
      'patterns.c',
      'print.c',
      'scales.c',
      'tasks.c',
      'unshare.c',
    ),
    dependencies: [te_dep, tensor_dep],
  ),
  dependencies: [te_dep, tensor_dep],
)
