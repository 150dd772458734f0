check = dependency('check', include_type: 'system')
suite_dep = declare_dependency(
  link_with: static_library('suite', 'support/main.c', 'support/scratch.c', dependencies: [check, base_dep]),
  compile_args: '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
  dependencies: [check, base_dep],
)

# Each folder adds rows of [its name, a test's file name without _test.c, dependencies].
unit_tests = []
subdir('base')
subdir('cache')
subdir('runtime')
subdir('te')
subdir('tensor')
subdir('graph')
subdir('plan')
subdir('onnx')
subdir('schedule')
subdir('codegen')
subdir('costmodel')
subdir('tuner')
subdir('db')
subdir('measure')
subdir('scheduler')
subdir('rpc')
subdir('apply')
subdir('fuzz')

# These spend their time in LLVM and in generated code, where a sanitizer sees nothing.
kernel_tests = ['codegen_operations', 'codegen_property', 'tuner_attention', 'tuner_dots', 'tuner_running_softmax', 'tuner_scaled_sums']

foreach row : unit_tests
  name = row[0] + '_' + row[1]
  program = executable(name, row[0] / row[1] + '_test.c', dependencies: [suite_dep, row[2]])
  test(name, program, suite: name in kernel_tests ? 'kernels' : row[0], timeout: 900)
endforeach
