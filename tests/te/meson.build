foreach name : ['pitch', 'text', 'verify', 'canonical', 'eval', 'oracle', 'weights']
  unit_tests += [['te', name, [te_dep]]]
endforeach
