routine_sources = files(
  'routines/positions.c',
)
runtime_sources = routine_sources + files(
  'blocks.c',
  'control.c',
  'cores.c',
  'huge_pages.c',
  'mapping.c',
  'pool.c',
  'session.c',
  'shapes.c',
  'status.c',
)
runtime_dep = declare_dependency(
  link_with: static_library('runtime', runtime_sources, include_directories: include_directories('.'), dependencies: [threads, libm]),
  include_directories: includes,
  dependencies: [threads, libm],
)

# apply-best carries these as text, and compiles them into each library.
runtime_files = routine_sources + files(
  'blocks.c',
  'control.c',
  'cores.c',
  'cores.h',
  'float_state.h',
  'huge_pages.c',
  'huge_pages.h',
  'inspector.h',
  'kernel.h',
  'library.c.in',
  'library.h.in',
  'mapping.c',
  'mapping.h',
  'plan.h',
  'pool.c',
  'pool.h',
  'random_key.h',
  'routine.h',
  'session.c',
  'session.h',
  'session_state.h',
  'shapes.c',
  'stand_in.c.in',
  'status.c',
  'status.h',
  'steps.h',
  'tensor_info.h',
  'user_call.h',
  'x86_features.h',
)
