te_sources = files(
  'accuracy.c',
  'canonical.c',
  'eval.c',
  'eval_products.c',
  'expr.c',
  'interval.c',
  'interval_sum.c',
  'lexer.c',
  'oracle.c',
  'parse.c',
  'print.c',
  'program.c',
  'range.c',
  'scalar.c',
  'syntax.c',
  'verify.c',
  'weights.c',
)
te_dep = declare_dependency(
  link_with: static_library('te', te_sources, dependencies: base_dep),
  dependencies: base_dep,
)
