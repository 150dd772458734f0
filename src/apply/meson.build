runtime_text = custom_target(
  input: runtime_files,
  output: 'runtime_files.c',
  command: [embed, 'runtime_files', '@OUTPUT@', '@INPUT@'],
)
apply_sources = files(
  'apply.c',
  'call_times.c',
  'file_kinds.c',
  'kernels.c',
  'linking.c',
  'notes.c',
  'open_task.c',
  'safeguards.c',
  'setting.c',
  'siblings.c',
  'source.c',
  'subprocess.c',
  'task_records.c',
  'weights.c',
)
apply_needs = [planner_dep, graph_dep, codegen_dep, tuner_dep, db_dep, loader_dep, dependency('dl')]
apply_dep = declare_dependency(
  link_with: static_library('apply', apply_sources, runtime_text, dependencies: apply_needs),
  dependencies: apply_needs,
)
