faulty_worker = executable(
  'faulty_worker',
  'faulty_worker.c',
  dependencies: bundler_dep,
  link_args: '-Wl,--wrap=codegen_compile',
)
faulty_worker_dep = declare_dependency(
  # An empty header, which makes the test wait for the program that it runs.
  sources: custom_target(output: 'worker_built.h', command: 'true', capture: true, depends: faulty_worker),
  compile_args: '-DFAULTY_WORKER="@0@"'.format(faulty_worker.full_path()),
)

unit_tests += [
  ['scheduler', 'allocation', [scheduler_dep]],
  ['scheduler', 'admission', [scheduler_dep, sqlite, faulty_worker_dep]],
  ['scheduler', 'fleet', [scheduler_dep, sqlite, faulty_worker_dep]],
  ['scheduler', 'service', [scheduler_dep, sqlite, faulty_worker_dep]],
  ['scheduler', 'submission', [scheduler_dep]],
  ['scheduler', 'job', [scheduler_dep, sqlite]],
  ['scheduler', 'local', [scheduler_dep, sqlite, faulty_worker_dep]],
]
