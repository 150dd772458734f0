libuv = dependency('libuv', include_type: 'system')
scheduler_needs = [db_dep, bundler_dep, costmodel_dep, tuner_dep]
scheduler_dep = declare_dependency(
  link_with: static_library(
    'scheduler',
    files('allocation.c', 'job.c', 'local.c', 'proposer.c', 'workload.c'),
    dependencies: [scheduler_needs, libuv],
  ),
  dependencies: scheduler_needs,
)
