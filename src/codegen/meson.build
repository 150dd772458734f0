# Linked statically, a program takes only the two targets that it uses.
llvm_linking = get_option('wheel') ? '--link-static' : '--link-shared'
llvm_libraries = run_command(llvm_config, llvm_linking, '--ldflags', '--libs', check: true).stdout().split()
if get_option('wheel')
  llvm_libraries += ['-lstdc++', '-lz', '-lzstd', '-lrt', '-ldl', '-lpthread']
endif
llvm = declare_dependency(
  compile_args: ['-isystem', run_command(llvm_config, '--includedir', check: true).stdout().strip()],
  link_args: llvm_libraries,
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
