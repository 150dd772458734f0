runtime_dep = declare_dependency(
  link_with: static_library('runtime', files('huge_pages.c', 'pool.c', 'session.c'), dependencies: threads),
  include_directories: includes,
  dependencies: threads,
)

# apply-best carries these as text, and compiles them into each library.
runtime_files = files(
  'huge_pages.c',
  'huge_pages.h',
  'inspector.h',
  'kernel.h',
  'library.c.in',
  'library.h.in',
  'pool.c',
  'pool.h',
  'session.c',
  'session.h',
  'tensor_info.h',
)
