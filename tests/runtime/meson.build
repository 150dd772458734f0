unit_tests += [['runtime', 'pool', [runtime_dep]]]
