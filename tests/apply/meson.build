unit_tests += [
  ['apply', 'layout', [apply_dep, graph_dep]],
  ['apply', 'setting', [apply_dep, graph_dep]],
]
