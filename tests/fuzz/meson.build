# Each target is a test that replays its seeds, and with -Dfuzz=true also a libFuzzer program.
fuzz_targets = {
  'bundle': [measure_dep],
  'onnx': [onnx_text_dep],
  'protocol': [scheduler_dep, rpc_client_dep],
  'schedule': [tuner_dep],
  'te': [te_dep],
  'tensor': [tensor_dep],
}
fuzz_support = static_library(
  'fuzz',
  'fuzz.c',
  '../support/scratch.c',
  c_args: '-DSOURCE_ROOT="@0@"'.format(meson.project_source_root()),
  dependencies: base_dep,
)

foreach name, needs : fuzz_targets
  replay = executable('replay_' + name, name + '.c', 'replay.c', link_with: fuzz_support, dependencies: needs)
  test('fuzz_' + name, replay, suite: 'fuzz', timeout: 900)
  if get_option('fuzz')
    executable(
      'fuzz_' + name,
      name + '.c',
      'libfuzzer.c',
      link_with: fuzz_support,
      link_args: '-fsanitize=fuzzer',
      dependencies: needs,
    )
  endif
endforeach
