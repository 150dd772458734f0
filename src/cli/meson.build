# The programs are declared in the root file, so that they land directly in the build folder.
cli_dep = declare_dependency(
  link_with: static_library('cli', files('interrupt.c', 'options.c', 'output.c'), dependencies: base_dep),
  dependencies: base_dep,
)

tuning_needs = [cli_dep, onnx_dep, quantize_dep, scheduler_dep, rpc_server_dep]
tuning_commands_dep = declare_dependency(
  link_with: static_library(
    'tuning_commands',
    files(
      'captures.c',
      'comparison.c',
      'db_command.c',
      'error_bounds.c',
      'follow.c',
      'host.c',
      'info_command.c',
      'input_files.c',
      'job_commands.c',
      'progress.c',
      'pull_command.c',
      'quantize_command.c',
      'remote.c',
      'report_command.c',
      'serve_command.c',
      'status_text.c',
      'summary.c',
      'task_table.c',
      'tasks_command.c',
      'tune_command.c',
      'verify_command.c',
      'wording.c',
    ),
    dependencies: tuning_needs,
  ),
  dependencies: tuning_needs,
)

library_commands_needs = [cli_dep, loader_dep, measure_dep]
library_commands_dep = declare_dependency(
  link_with: static_library(
    'library_commands',
    files('bench_command.c', 'invocation.c', 'profile.c', 'run_command.c'),
    dependencies: library_commands_needs,
  ),
  dependencies: library_commands_needs,
)
