plan_needs = [base_dep, runtime_dep]
plan_dep = declare_dependency(
  link_with: static_library('plan', files('draft.c', 'size_program.c', 'verify.c'), dependencies: plan_needs),
  dependencies: plan_needs,
)

# A runner gets its plans ready-made, so it does not link this.
planner_dep = declare_dependency(
  link_with: static_library(
    'planner',
    files('blocks.c', 'layout.c', 'packing.c', 'planner.c', 'shape_checks.c', 'teams.c', 'working_memory.c'),
    dependencies: [plan_dep, graph_dep],
  ),
  dependencies: [plan_dep, graph_dep],
)
