unit_tests += [
  ['apply', 'setting', [apply_dep, graph_dep]],
  ['apply', 'library', [apply_dep, graph_dep, library_commands_dep]],
  ['apply', 'commands', [apply_dep, graph_dep, library_commands_dep]],
]
