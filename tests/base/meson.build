foreach name : ['arena', 'dtype', 'error', 'file', 'json', 'shape', 'size', 'temporary']
  unit_tests += [['base', name, [libm]]]
endforeach
