unit_tests += [['tensor', 'tensor', [tensor_dep]]]
