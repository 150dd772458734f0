unit_tests += [
  ['plan', 'packing', [planner_dep]],
  ['plan', 'planner', [planner_dep, graph_dep, db_dep]],
  ['plan', 'verify', [plan_dep]],
]
