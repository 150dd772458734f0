runtime_text = custom_target(
  input: runtime_files,
  output: 'runtime_files.c',
  command: [embed, 'runtime_files', '@OUTPUT@', '@INPUT@'],
)
apply_sources = files(
  'apply.c',
  'kernels.c',
  'layout.c', 'notes.c',
  'linking.c',
  'packing.c',
  'setting.c',
  'source.c',
  'weights.c',
  'workshop.c',
)
apply_needs = [codegen_dep, tuner_dep, db_dep, dependency('dl')]
apply_dep = declare_dependency(
  link_with: static_library('apply', apply_sources, runtime_text, dependencies: apply_needs),
  dependencies: apply_needs,
)
