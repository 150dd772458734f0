foreach name : ['pitch', 'sizes', 'text', 'verify', 'canonical', 'eval', 'oracle', 'weights']
  unit_tests += [['te', name, [te_dep]]]
endforeach
