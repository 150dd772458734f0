foreach name : ['arena', 'dtype', 'error', 'file', 'json', 'shape', 'temporary']
  unit_tests += [['base', name, [libm]]]
endforeach
