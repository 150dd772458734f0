llvm = declare_dependency(
  compile_args: ['-isystem', run_command(llvm_config, '--includedir', check: true).stdout().strip()],
  link_args: run_command(llvm_config, '--link-shared', '--ldflags', '--libs', check: true).stdout().split(),
)
codegen_dep = declare_dependency(
  link_with: static_library(
    'codegen',
    files(
      'accumulate.c',
      'arithmetic.c',
      'compile.c',
      'dispatch.c',
      'dots.c',
      'emit.c',
      'functions.c',
      'functions64.c',
      'halves.c',
      'idioms.c',
      'interleave.c',
      'kernel_parts.c',
      'kernel_trees.c',
      'matrices.c',
      'memory.c',
      'quantisers.c',
      'quotients.c',
      'sizes.c',
      'threads.c',
      'values.c',
    ),
    dependencies: [schedule_dep, llvm, threads],
  ),
  dependencies: [schedule_dep, link_dep],
)
