# What a runner needs: no LLVM, XGBoost or SQLite.
measure_needs = [base_dep, te_dep, runtime_dep, threads, dependency('dl'), dependency('libseccomp', include_type: 'system')]
measure_dep = declare_dependency(
  link_with: static_library(
    'measure',
    files(
      'bundle.c',
      'confine.c',
      'contest.c',
      'forker.c',
      'handover.c',
      'hard_data.c',
      'lineups.c',
      'machine.c',
      'probes.c',
      'region.c',
      'results.c',
      'rig.c',
      'run_worker.c',
      'runner.c',
      'stalls.c',
      'timing.c',
      'values.c',
      'worker.c',
    ),
    dependencies: measure_needs,
  ),
  dependencies: measure_needs,
)

# What turns schedules into bundles.
bundler_needs = [measure_dep, te_dep, schedule_dep, codegen_dep]
bundler_dep = declare_dependency(
  link_with: static_library(
    'bundler',
    files('build_worker.c', 'builder.c', 'bundler.c', 'inputs.c', 'spot_check.c', 'tolerance.c'),
    dependencies: bundler_needs,
  ),
  dependencies: bundler_needs,
)
