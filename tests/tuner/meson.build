foreach name : ['neon', 'rewrite', 'search', 'winograd']
  unit_tests += [['tuner', name, [tuner_dep, kernels_dep]]]
endforeach
