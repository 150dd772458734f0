# What the wheel holds: all that has the tag `wheel`.
#
# pip unpacks a wheel's data into the environment's prefix, and meson-python takes the data from `datadir`. So the
# programs land in bin/ as they are, at a fixed distance from their libraries. As a wheel's scripts, auditwheel would
# put a Python launcher before each.
environment = get_option('datadir')
private = environment / wheel_private_folder

add_languages('cpp', native: false)
wheel_linker = executable(
  'linker',
  'linker_main.cpp',
  cpp_args: '-fno-rtti',
  link_args: ['-llldELF', '-llldCommon', '-no-pie'],
  dependencies: llvm,
)
second_name = executable('second_name', 'second_name.c')

binaries = {
  environment / 'bin': programs,
  # This one needs no library, so it can be a script. One binary among those makes meson-python tag the wheel for this
  # platform and any Python.
  get_option('bindir'): {'tensor-tuned': second_name},
  private: {
    'ld.lld': wheel_linker,
    'libtuned_onnxruntime.so': provider_plugin,
    # It is loaded by name, so auditwheel would not find it.
    magick_soname: magick.get_variable('libdir') / magick_soname,
  },
}
stripped = []
foreach folder, contents : binaries
  foreach name, binary : contents
    stripped += custom_target(
      input: binary,
      output: name,
      command: [find_program('strip'), '--strip-unneeded', '@INPUT@', '-o', '@OUTPUT@'],
      install: true,
      install_dir: folder,
      install_tag: 'wheel',
    )
  endforeach
endforeach
alias_target('binaries', stripped)

install_data(
  '../cmake/TensorTunedConfig.cmake',
  install_dir: environment / 'share/cmake/TensorTuned',
  install_tag: 'wheel',
)
install_subdir(
  '../python/tensor_tuned',
  install_dir: import('python').find_installation(pure: true).get_install_dir(),
  exclude_directories: '__pycache__',
  install_tag: 'wheel',
)
