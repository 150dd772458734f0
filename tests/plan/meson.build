unit_tests += [
  ['plan', 'open_plan', [planner_dep]],
  ['plan', 'packing', [planner_dep]],
  ['plan', 'planner', [planner_dep, graph_dep, db_dep]],
  ['plan', 'size_program', [plan_dep]],
  ['plan', 'teams', [planner_dep, graph_dep, db_dep]],
  ['plan', 'verify', [plan_dep]],
]
