unit_tests += [['db', 'database', [db_dep, sqlite]]]
