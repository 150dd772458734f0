te_dep = declare_dependency(
  link_with: static_library('te', files('expr.c', 'program.c', 'scalar.c'), dependencies: base_dep),
  dependencies: base_dep,
)
