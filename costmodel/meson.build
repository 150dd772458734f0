costmodel_dep = declare_dependency(
  link_with: static_library(
    'costmodel',
    files('estimate.c', 'estimate_compute.c', 'estimate_memory.c', 'feature_vector.c', 'model.c', 'pattern.c', 'rates.c'),
    dependencies: [schedule_dep, dependency('xgboost', include_type: 'system')],
  ),
  dependencies: schedule_dep,
)
