search_presets = custom_target(
  input: files('../configs/search/default.json', '../configs/search/quick.json', '../configs/search/thorough.json'),
  output: 'search_presets.c',
  command: [embed, 'search_presets', '@OUTPUT@', '@INPUT@'],
)
tuner_dep = declare_dependency(
  link_with: static_library(
    'tuner',
    search_presets,
    files(
      'default.c',
      'evolve.c',
      'mutate.c',
      'options.c',
      'rewrite_merge.c',
      'rewrite_split.c',
      'rule_fusion.c',
      'rule_location.c',
      'rule_packing.c',
      'rule_tiling.c',
      'search.c',
      'space.c',
    ),
    dependencies: costmodel_dep,
  ),
  dependencies: costmodel_dep,
)
