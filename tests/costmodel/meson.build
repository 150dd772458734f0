unit_tests += [['costmodel', 'model', [costmodel_dep, kernels_dep]]]
