libuv = dependency('libuv', include_type: 'system')
scheduler_needs = [planner_dep, db_dep, bundler_dep, costmodel_dep, tuner_dep, libuv]
scheduler_dep = declare_dependency(
  link_with: static_library(
    'scheduler',
    files(
      'job/allocation.c',
      'job/job.c',
      'job/proposer.c',
      'job/submission.c',
      'job/outline.c',
      'job/workload.c',
      'selection/shortlist.c',
      'selection/selection.c',
      'selection/model_bundle.c',
      'service/activity.c',
      'service/admission.c',
      'service/calibration.c',
      'service/dispatch.c',
      'service/fleet.c',
      'service/lanes.c',
      'service/local.c',
      'service/parcel.c',
      'service/report.c',
      'service/run.c',
      'service/service.c',
      'service/storage.c',
    ),
    dependencies: scheduler_needs,
  ),
  dependencies: scheduler_needs,
)
