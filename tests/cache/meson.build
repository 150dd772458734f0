unit_tests += [['cache', 'cache', [cache_dep]]]
