# The programs are declared in the root file, so that they land directly in the build folder.
cli_dep = declare_dependency(
  link_with: static_library('cli', files('options.c'), dependencies: base_dep),
  dependencies: base_dep,
)
