foreach name : ['affine', 'ir', 'legality', 'overwrite', 'target']
  unit_tests += [['schedule', name, [schedule_dep]]]
endforeach
