runtime_dep = declare_dependency(
  link_with: static_library('runtime', files('pool.c'), dependencies: threads),
  include_directories: includes,
  dependencies: threads,
)
