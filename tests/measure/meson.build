# That this links shows that the run side needs no compiler.
run_worker = executable('run_worker', 'run_worker.c', dependencies: measure_dep)
run_worker_files = [run_worker]
run_worker_paths = ['-DRUN_WORKER="@0@"'.format(run_worker.full_path())]
foreach name, flags : {
  'faulty_kernels': [[], []],
  'constructing_kernels': [['-DWITH_CONSTRUCTOR'], []],
  'resident_kernels': [[], ['-Wl,-z,nodelete']],
}
  kernels = shared_module(
    name,
    'faulty_kernels.c',
    c_args: flags[0],
    link_args: flags[1],
    include_directories: includes,
    override_options: ['b_sanitize=none'],
  )
  run_worker_files += kernels
  run_worker_paths += '-D@0@="@1@"'.format(name.to_upper(), kernels.full_path())
endforeach
run_worker_dep = declare_dependency(
  # An empty header, which makes the test wait for the files that it runs.
  sources: custom_target(output: 'built.h', command: 'true', capture: true, depends: run_worker_files),
  compile_args: run_worker_paths,
)

played_clocks_dep = declare_dependency(link_args: '-Wl,--wrap=machine_now_ms,--wrap=machine_thread_ms')

unit_tests += [
  ['measure', 'confine', [measure_dep, run_worker_dep]],
  ['measure', 'handover', [measure_dep]],
  ['measure', 'inputs', [bundler_dep]],
  ['measure', 'machine', [measure_dep]],
  ['measure', 'model_timing', [measure_dep]],
  ['measure', 'processor', [measure_dep]],
  ['measure', 'results', [measure_dep]],
  ['measure', 'runner', [measure_dep, run_worker_dep]],
  ['measure', 'stalls', [measure_dep, played_clocks_dep]],
  ['measure', 'timing', [measure_dep]],
  ['measure', 'tolerance', [bundler_dep, kernels_dep]],
  ['measure', 'values', [measure_dep]],
]
