loader_needs = [tensor_dep, dependency('dl')]
loader_dep = declare_dependency(
  link_with: static_library('loader', files('elf_file.c', 'loaded_library.c'), dependencies: loader_needs),
  dependencies: loader_needs,
)
