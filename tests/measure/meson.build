# That this links shows that the run side needs no compiler.
run_worker = executable('run_worker', 'run_worker.c', dependencies: measure_dep)
faulty_kernels = shared_module(
  'faulty_kernels',
  'faulty_kernels.c',
  include_directories: includes,
  override_options: ['b_sanitize=none'],
)
run_worker_dep = declare_dependency(
  # An empty header, which makes the test wait for the files that it runs.
  sources: custom_target(output: 'built.h', command: 'true', capture: true, depends: [run_worker, faulty_kernels]),
  compile_args: [
    '-DRUN_WORKER="@0@"'.format(run_worker.full_path()),
    '-DFAULTY_KERNELS="@0@"'.format(faulty_kernels.full_path()),
  ],
)

unit_tests += [
  ['measure', 'inputs', [bundler_dep]],
  ['measure', 'runner', [measure_dep, run_worker_dep]],
  ['measure', 'timing', [measure_dep]],
  ['measure', 'values', [measure_dep]],
]
unit_tests += [['measure', 'machine', [measure_dep]]]
