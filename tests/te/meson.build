foreach name : ['pitch', 'text', 'verify', 'canonical', 'eval']
  unit_tests += [['te', name, [te_dep]]]
endforeach
