# What a runner needs: no LLVM, XGBoost or SQLite.
measure_needs = [base_dep, te_dep, plan_dep, threads, dependency('dl'), dependency('libseccomp', include_type: 'system')]
measure_dep = declare_dependency(
  link_with: static_library(
    'measure',
    files(
      'bundle/bundle.c',
      'bundle/hard_data.c',
      'bundle/probes.c',
      'bundle/trial_plan.c',
      'bundle/values.c',
      'harness/checking.c',
      'harness/core_watch.c',
      'harness/handover.c',
      'harness/harness.c',
      'harness/model_timing.c',
      'harness/region.c',
      'harness/results.c',
      'harness/sampling.c',
      'harness/stalls.c',
      'harness/timing.c',
      'harness/trial_memory.c',
      'harness/trial_set.c',
      'harness/weight_ring.c',
      'process/confine.c',
      'process/forker.c',
      'process/machine.c',
      'process/worker.c',
      'runner/runner.c',
      'runner/worker.c',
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
    files('compile/worker.c', 'compile/builder.c', 'compile/bundler.c', 'compile/inputs.c', 'compile/spot_check.c', 'compile/tolerance.c'),
    dependencies: bundler_needs,
  ),
  dependencies: bundler_needs,
)
