cache_needs = [base_dep, dependency('libxxhash', include_type: 'system')]
cache_dep = declare_dependency(
  link_with: static_library('cache', files('cache.c', 'key.c', 'limit.c'), dependencies: cache_needs),
  dependencies: cache_needs,
)
