routine_sources = files(
  'routines/fourier.c',
  'routines/pool_regions.c',
  'routines/positions.c',
  'routines/running_totals.c',
  'routines/scatter.c',
  'routines/suppress.c',
  'routines/top_k.c',
  'routines/unique.c',
)
runtime_sources = routine_sources + files(
  'blocks.c',
  'control.c',
  'cores.c',
  'huge_pages.c',
  'mapping.c',
  'placements.c',
  'pool.c',
  'session.c',
  'shapes.c',
  'states.c',
  'status.c',
)
runtime_dep = declare_dependency(
  link_with: static_library('runtime', runtime_sources, include_directories: include_directories('.'), dependencies: [threads, libm]),
  include_directories: includes,
  dependencies: [threads, libm],
)

library_interface = configure_file(
  input: 'library.h.in',
  output: 'library_interface.h',
  configuration: {
    'NAME': 'model',
    'SUMMARY': '',
    'TENSOR_INFO': import('fs').read('tensor_info.h'),
    'USER_CALL': '',
    'USER_FUNCTIONS': '',
  },
)

# apply-best carries these as text: for a library's header, and for a compiler that --cc names.
runtime_files = runtime_sources + library_interface + files(
  'contents.h',
  'cores.h',
  'cpu_features.h',
  'float_state.h',
  'huge_pages.h',
  'inspector.h',
  'kernel.h',
  'library.c',
  'library.h.in',
  'mapping.h',
  'pieces.h',
  'plan.h',
  'pool.h',
  'random_key.h',
  'routine.h',
  'routines/common.h',
  'routines/fft.h',
  'routines/sorting.h',
  'session.h',
  'session_state.h',
  'stand_in.c',
  'status.h',
  'steps.h',
  'tensor_info.h',
  'user_call.h',
)

# The build's own options, such as sanitizers, do not apply to code that goes into users' libraries.
runtime_flags = ['-std=gnu11', '-D_GNU_SOURCE', '-O2', '-ffp-contract=off', '-fPIC', '-pthread', '-fno-lto']
runtime_flags += ['-fvisibility=hidden', '-ffunction-sections', '-fdata-sections']
stand_in_flags = ['-shared', '-fPIC', '-nostdlib', '-fno-builtin', '-s', '-Wl,-z,max-page-size=4096']

# It also carries them compiled, for each architecture that the build has a compiler for.
runtime_compilers = runner_only ? {} : {host_machine.cpu_family(): cc.cmd_array()}
foreach architecture : runner_only ? [] : ['x86_64', 'aarch64']
  cross_compiler = find_program(architecture + '-linux-gnu-gcc', required: false)
  if architecture not in runtime_compilers and cross_compiler.found()
    runtime_compilers += {architecture: [cross_compiler]}
  endif
endforeach

compiled_runtimes = []
foreach architecture, compiler : runtime_compilers
  compiled_runtimes += custom_target(
    input: 'library.c',
    output: architecture + '-library.o',
    depend_files: runtime_files,
    command: [compiler, runtime_flags, architecture == 'x86_64' ? '-fcf-protection=full' : [],
              '-I@OUTDIR@', '-I@CURRENT_SOURCE_DIR@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  )
  foreach soname : ['libc.so.6', 'libm.so.6', 'libpthread.so.0']
    compiled_runtimes += custom_target(
      input: 'stand_in.c',
      output: architecture + '-' + soname,
      command: [compiler, stand_in_flags, '-Wl,-soname,' + soname, '@INPUT@', '-o', '@OUTPUT@'],
    )
  endforeach
endforeach

embedded_runtime = custom_target(
  input: runtime_files + compiled_runtimes,
  output: 'runtime_files.c',
  command: [embed, 'runtime_files', '@OUTPUT@', '@INPUT@'],
)
