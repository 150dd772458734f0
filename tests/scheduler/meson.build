unit_tests += [
  ['scheduler', 'allocation', [scheduler_dep]],
  ['scheduler', 'job', [scheduler_dep, sqlite]],
]
