# Compiles a model as a step of the build, and links it into a program:
#
#   meson setup model-build examples/meson -Dmodel=$PWD/model.onnx -Ddatabase=$PWD/tuned.db
#   meson compile -C model-build
project('call_model', 'c', meson_version: '>=0.64')

cc = meson.get_compiler('c')
compiler = ''
foreach word : cc.cmd_array()
  compiler += '\'' + word.replace('\'', '\'"\'"\'') + '\' '
endforeach

options = ['--cc', compiler]
if get_option('database') != ''
  options += ['--db', meson.current_source_dir() / get_option('database')]
endif
foreach target : get_option('targets')
  options += ['--target', target]
endforeach

# The dependency file names the database and the model's external weights.
model = custom_target(
  input: get_option('model'),
  output: ['model.a', 'model.h'],
  depfile: 'model.d',
  command: [find_program('apply-best', native: true), '@INPUT@', '-o', '@OUTPUT0@', '--depfile', '@DEPFILE@', options],
)

executable('call_model', 'call_model.c', model, dependencies: [cc.find_library('m'), dependency('threads')])
