foreach name : ['text', 'verify', 'canonical', 'eval']
  unit_tests += [['te', name, [te_dep]]]
endforeach
