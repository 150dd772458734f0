foreach name : ['arena', 'dtype', 'error', 'file', 'json', 'shape']
  unit_tests += [['base', name, [libm]]]
endforeach
