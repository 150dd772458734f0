foreach name : ['pitch', 'text', 'verify', 'canonical', 'eval', 'oracle']
  unit_tests += [['te', name, [te_dep]]]
endforeach
