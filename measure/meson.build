# What a runner needs: no LLVM, XGBoost or SQLite.
measure_dep = declare_dependency(
  link_with: static_library('measure', files('machine.c'), dependencies: base_dep),
  dependencies: base_dep,
)
