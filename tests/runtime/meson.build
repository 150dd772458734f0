foreach name : ['cores', 'huge_pages', 'pool', 'session']
  unit_tests += [['runtime', name, [runtime_dep]]]
endforeach
