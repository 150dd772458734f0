runtime_dep = declare_dependency(
  link_with: static_library('runtime', files('cores.c', 'huge_pages.c', 'pool.c', 'session.c'), dependencies: threads),
  include_directories: includes,
  dependencies: threads,
)

# apply-best carries these as text, and compiles them into each library.
runtime_files = files(
  'cores.c',
  'cores.h',
  'float_state.h',
  'huge_pages.c',
  'huge_pages.h',
  'inspector.h',
  'kernel.h',
  'library.c.in',
  'library.h.in',
  'plan.h',
  'pool.c',
  'pool.h',
  'session.c',
  'session.h',
  'stand_in.c.in',
  'tensor_info.h',
  'x86_features.h',
)
