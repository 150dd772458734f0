foreach name : ['by_size', 'dots', 'neon', 'open_sizes', 'rewrite', 'search', 'sketch', 'transfer', 'winograd']
  unit_tests += [['tuner', name, [tuner_dep, kernels_dep]]]
endforeach
