unit_tests += [['costmodel', 'model', [costmodel_dep, kernels_dep]]]
unit_tests += [['costmodel', 'rates', [costmodel_dep]]]
unit_tests += [['costmodel', 'corpus', [costmodel_dep]]]
unit_tests += [['costmodel', 'limit', [tuner_dep]]]
