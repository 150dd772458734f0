sqlite = dependency('sqlite3', include_type: 'system')
db_dep = declare_dependency(
  link_with: static_library(
    'db',
    files(
      'calibrations.c',
      'database.c',
      'file_kinds.c',
      'history.c',
      'job_tasks.c',
      'jobs.c',
      'merge.c',
      'mounts.c',
      'overview.c',
      'picks.c',
      'presence.c',
      'records.c',
      'rows.c',
      'runner_names.c',
      'schema.c',
      'snapshot.c',
      'sql.c',
      'submissions.c',
      'upkeep.c',
    ),
    dependencies: [base_dep, sqlite],
  ),
  dependencies: base_dep,
)
