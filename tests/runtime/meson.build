unit_tests += [['runtime', 'pool', [runtime_dep]], ['runtime', 'session', [runtime_dep]]]
