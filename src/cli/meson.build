# The programs are declared in the root file, so that they land directly in the build folder.
cli_dep = declare_dependency(
  link_with: static_library(
    'cli',
    files('shared/config_file.c', 'shared/interrupt.c', 'shared/options.c', 'shared/output.c', 'shared/wording.c'),
    dependencies: base_dep,
  ),
  dependencies: base_dep,
)

peer_files = custom_target(
  input: 'commands/compare/peer.py',
  output: 'peer_files.c',
  command: [embed, 'peer_files', '@OUTPUT@', '@INPUT@'],
)
tuning_needs = [cli_dep, onnx_dep, quantize_dep, scheduler_dep, rpc_server_dep]
tuning_commands_dep = declare_dependency(
  link_with: static_library(
    'tuning_commands',
    files(
      'commands/compare/compare.c',
      'commands/compare/peer.c',
      'commands/compare/race.c',
      'commands/db.c',
      'commands/info.c',
      'commands/jobs/follow.c',
      'commands/jobs/jobs.c',
      'commands/jobs/status_text.c',
      'commands/pull.c',
      'commands/quantize.c',
      'commands/report.c',
      'commands/sampled_model.c',
      'commands/serve.c',
      'commands/size_report.c',
    'commands/task_forms.c',
      'commands/tasks.c',
      'commands/tune/progress.c',
      'commands/tune/summary.c',
      'commands/tune/tune.c',
      'commands/verify/captures.c',
      'commands/verify/comparison.c',
      'commands/verify/error_bounds.c',
      'commands/verify/verify.c',
      'shared/input_files.c',
      'shared/local_service.c',
      'shared/remote.c',
      'shared/task_table.c',
    ),
    peer_files,
    dependencies: tuning_needs,
  ),
  dependencies: tuning_needs,
)

library_commands_needs = [cli_dep, loader_dep, measure_dep]
library_commands_dep = declare_dependency(
  link_with: static_library(
    'library_commands',
    files(
      'commands/bench/bench.c',
      'commands/bench/profile.c',
      'commands/bench/simulation.c',
      'commands/run.c',
      'shared/invocation.c',
      'shared/library_shapes.c',
      'shared/run_times.c',
    ),
    dependencies: library_commands_needs,
  ),
  dependencies: library_commands_needs,
)
