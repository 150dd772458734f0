# Meson's own lookup wants a C++ compiler, which the C API and the shared library do not need.
llvm_names = []
foreach major : range(19, 40)
  llvm_names += 'llvm-config-@0@'.format(major)
endforeach
llvm_config = find_program(
  get_option('llvm_config') == '' ? llvm_names + 'llvm-config' : get_option('llvm_config'),
  version: '>=19',
)
llvm = declare_dependency(
  compile_args: ['-isystem', run_command(llvm_config, '--includedir', check: true).stdout().strip()],
  link_args: run_command(llvm_config, '--link-shared', '--ldflags', '--libs', check: true).stdout().split(),
)
linker = find_program('ld.lld-' + llvm_config.version().split('.')[0], 'ld.lld')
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
      'link.c',
      'matrices.c',
      'memory.c',
      'quantisers.c',
      'quotients.c',
      'sizes.c',
      'threads.c',
      'values.c',
    ),
    c_args: '-DTUNED_LINKER="@0@"'.format(linker.full_path()),
    dependencies: [schedule_dep, llvm, threads],
  ),
  dependencies: schedule_dep,
)
