foreach name : ['cores', 'huge_pages', 'pool']
  unit_tests += [['runtime', name, [runtime_dep]]]
endforeach
unit_tests += [['runtime', 'session', [plan_dep]]]
