project(
  'tuned',
  'c',
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: ['c_std=c17', 'optimization=2', 'debug=true', 'warning_level=2'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  # The GLib of Debian 12: a later function is warned of, and a later deprecation is not.
  '-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_74',
  '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_74',
  '-DTUNED_VERSION="@0@"'.format(meson.project_version()),
  # Position-independent code could otherwise not inline a function that other files call too.
  '-fno-semantic-interposition',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wvla',
  language: 'c',
)

if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
  add_project_link_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

includes = include_directories('.', 'src')
libm = cc.find_library('m')
threads = dependency('threads')
glib = dependency('glib-2.0', version: '>=2.74', include_type: 'system')
cjson = dependency('libcjson', include_type: 'system')
embed = find_program('scripts/embed')
runner_only = get_option('runner_only')

# Each folder defines <folder>_dep, and may use only the folders above it.
subdir('src/base')
subdir('src/runtime')
subdir('src/te')
subdir('src/tensor')
subdir('src/loader')
if runner_only
  # A target that depends on a disabler is left out.
  graph_dep = disabler()
else
  subdir('src/graph')
endif
subdir('src/plan')
if runner_only
  onnx_dep = disabler()
  schedule_dep = disabler()
  cache_dep = disabler()
  codegen_dep = disabler()
  costmodel_dep = disabler()
  tuner_dep = disabler()
  db_dep = disabler()
  scheduler_dep = disabler()
  rpc_server_dep = disabler()
  apply_dep = disabler()
  quantize_dep = disabler()
  report_dep = disabler()
else
  subdir('src/onnx')
  subdir('src/schedule')
  subdir('src/link')
  subdir('src/cache')
  subdir('src/codegen')
  subdir('costmodel')
  subdir('tuner')
  subdir('db')
  subdir('src/apply')
  subdir('src/quantize')
  subdir('report')
endif
subdir('measure')
if not runner_only
  subdir('scheduler')
endif
subdir('rpc')
subdir('src/cli')

tuned = executable(
  'tuned',
  'src/cli/tuned_main.c',
  dependencies: [tuning_commands_dep, library_commands_dep],
  install: true,
)
runner = executable(
  'tuned-runner',
  'src/cli/runner_main.c',
  'src/cli/commands/runner.c',
  dependencies: [library_commands_dep, rpc_client_dep],
  install: true,
)
apply_best = executable(
  'apply-best',
  'src/cli/apply_best_main.c',
  'src/cli/commands/apply_best/summary.c',
  'src/cli/commands/apply_best/depfile.c',
  'src/cli/commands/apply_best/progress.c',
  'src/cli/commands/sampled_model.c',
  'src/cli/shared/input_files.c',
  'src/cli/commands/apply_best/targets.c',
  dependencies: [cli_dep, onnx_dep, apply_dep, measure_dep],
  install: true,
)

cache_program = executable(
  'tuned-cache',
  'src/cli/cache_main.c',
  'src/cli/commands/cache/library.c',
  'src/cli/shared/input_files.c',
  dependencies: [cli_dep, cache_dep, db_dep, measure_dep],
  install: true,
)

if get_option('onnxruntime_headers') != '' and not runner_only
  subdir('provider')
  # GLib cannot be unloaded.
  provider_plugin = shared_module(
    'tuned_onnxruntime',
    'provider/plugin.c',
    dependencies: provider_dep,
    link_args: ['-Wl,-z,nodelete', '-Wl,--exclude-libs,ALL'],
    gnu_symbol_visibility: 'hidden',
    install: true,
    install_dir: 'lib/tensor-tuned',
  )
endif

executable('tuned-pretrain', 'src/cli/pretrain_main.c', dependencies: [cli_dep, costmodel_dep])

programs = {'tuned-runner': runner}
if not runner_only
  programs += {'tuned': tuned, 'apply-best': apply_best, 'tuned-cache': cache_program}
endif
subdir('deploy')
if get_option('wheel')
  subdir('wheel')
endif

if get_option('tests') and not runner_only
  subdir('tests')
endif
