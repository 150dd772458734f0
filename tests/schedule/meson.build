foreach name : ['affine', 'legality', 'target']
  unit_tests += [['schedule', name, [schedule_dep]]]
endforeach
