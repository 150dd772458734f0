# Meson's own lookup wants a C++ compiler, which the C API and the shared library do not need.
llvm_names = []
foreach major : range(19, 40)
  llvm_names += 'llvm-config-@0@'.format(major)
endforeach
llvm_config = find_program(
  get_option('llvm_config') == '' ? llvm_names + 'llvm-config' : get_option('llvm_config'),
  version: '>=19',
)
if get_option('wheel')
  wheel_private_folder = 'libexec/tensor-tuned'
  linker = '..' / wheel_private_folder / 'ld.lld'
else
  linker = find_program('ld.lld-' + llvm_config.version().split('.')[0], 'ld.lld').full_path()
endif

link_dep = declare_dependency(
  link_with: static_library(
    'link',
    files('archive.c', 'data_object.c', 'elf_edit.c', 'linker.c', 'spliced_file.c'),
    c_args: '-DTUNED_LINKER="@0@"'.format(linker),
    dependencies: base_dep,
  ),
  dependencies: base_dep,
)
