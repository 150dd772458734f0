foreach name : ['neon', 'rewrite', 'search']
  unit_tests += [['tuner', name, [tuner_dep, kernels_dep]]]
endforeach
