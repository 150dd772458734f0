foreach name : ['attention', 'by_size', 'dots', 'fast_products', 'neon', 'open_sizes', 'rewrite', 'running_softmax', 'scaled_sums', 'search', 'sketch', 'transfer', 'winograd']
  unit_tests += [['tuner', name, [tuner_dep, kernels_dep]]]
endforeach
