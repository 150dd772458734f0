foreach name : ['cores', 'huge_pages', 'pool']
  unit_tests += [['runtime', name, [runtime_dep]]]
endforeach
unit_tests += [['runtime', 'session', [plan_dep]]]
foreach name : ['routines', 'sorting']
  unit_tests += [['runtime', name, [runtime_dep, base_dep]]]
endforeach
