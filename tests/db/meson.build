unit_tests += [
  ['db', 'database', [db_dep, sqlite]],
  ['db', 'network', [db_dep, sqlite, declare_dependency(link_args: '-Wl,--wrap=setmntent')]],
]
