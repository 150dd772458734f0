foreach name : ['dots', 'neon', 'rewrite', 'search', 'sketch', 'transfer', 'winograd']
  unit_tests += [['tuner', name, [tuner_dep, kernels_dep]]]
endforeach
