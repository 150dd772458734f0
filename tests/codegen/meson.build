kernels_needs = [suite_dep, codegen_dep, runtime_dep, dependency('dl')]
kernels_dep = declare_dependency(
  link_with: static_library(
    'kernels',
    files('../support/kernels.c', '../support/random_program.c'),
    dependencies: kernels_needs,
  ),
  dependencies: kernels_needs,
)
foreach name : ['operations', 'property', 'written']
  unit_tests += [['codegen', name, [kernels_dep]]]
endforeach
