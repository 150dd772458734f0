libuv = dependency('libuv', include_type: 'system')
scheduler_needs = [apply_dep, db_dep, bundler_dep, costmodel_dep, tuner_dep, libuv]
scheduler_dep = declare_dependency(
  link_with: static_library(
    'scheduler',
    files(
      'activity.c',
      'admission.c',
      'allocation.c',
      'calibration.c',
      'challengers.c',
      'dispatch.c',
      'finale.c',
      'fleet.c',
      'job.c',
      'lanes.c',
      'local.c',
      'parcel.c',
      'proposer.c',
      'report.c',
      'run.c',
      'service.c',
      'staging.c',
      'storage.c',
      'submission.c',
      'wiring.c',
      'workload.c',
    ),
    dependencies: scheduler_needs,
  ),
  dependencies: scheduler_needs,
)
