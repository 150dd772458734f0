apply_sources = files(
  'apply.c',
  'build_cache.c',
  'cached.c',
  'call_times.c',
  'compiler.c',
  'contents.c',
  'file_kinds.c',
  'header.c',
  'kernels.c',
  'library_file.c',
  'notes.c',
  'open_task.c',
  'runtime_object.c',
  'safeguards.c',
  'setting.c',
  'siblings.c',
  'target_code.c',
  'task_records.c',
  'weights.c',
)
apply_needs = [cache_dep, planner_dep, graph_dep, codegen_dep, tuner_dep, db_dep, loader_dep, dependency('dl')]
apply_dep = declare_dependency(
  link_with: static_library(
    'apply',
    apply_sources,
    embedded_runtime,
    c_args: [
      '-DTUNED_RUNTIME_FLAGS="@0@"'.format(' '.join(runtime_flags)),
      '-DTUNED_STAND_IN_FLAGS="@0@"'.format(' '.join(stand_in_flags)),
    ],
    dependencies: apply_needs,
  ),
  dependencies: apply_needs,
)
