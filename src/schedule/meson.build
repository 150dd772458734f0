# The best first: `native` takes the first that the processor runs.
builtin_targets = custom_target(
  input: files(
    '../../configs/targets/llvm-avx512.json',
    '../../configs/targets/llvm-avx2.json',
    '../../configs/targets/llvm-neon.json',
  ),
  output: 'builtin_targets.c',
  command: [embed, 'builtin_targets', '@OUTPUT@', '@INPUT@'],
)
schedule_dep = declare_dependency(
  link_with: static_library(
    'schedule',
    builtin_targets,
    files(
      'affine.c',
      'bounds.c',
      'guards.c',
      'ir.c',
      'ir_fingerprint.c',
      'ir_print.c',
      'loops.c',
      'lower.c',
      'lower_index.c',
      'lower_pack.c',
      'lower_sums.c',
      'lower_tile.c',
      'lower_value.c',
      'nests.c',
      'overwrite.c',
      'periods.c',
      'plain.c',
      'plan.c',
      'registers.c',
      'schedule.c',
      'storage.c',
      'target.c',
      'text.c',
    ),
    dependencies: te_dep,
  ),
  dependencies: te_dep,
)
