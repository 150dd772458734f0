pretrained_text = custom_target(
  input: 'pretrained.txt',
  output: 'pretrained_files.c',
  command: [embed, 'pretrained_files', '@OUTPUT@', '@INPUT@'],
)
costmodel_dep = declare_dependency(
  link_with: static_library(
    'costmodel',
    pretrained_text,
    files(
      'corpus.c',
      'estimate.c',
      'estimate_block.c',
      'estimate_compute.c',
      'estimate_dot.c',
      'estimate_memory.c',
      'examples.c',
      'feature_vector.c',
      'limit.c',
      'model.c',
      'pattern.c',
      'pretrained.c',
      'ranker.c',
      'rates.c',
      'roofline.c',
    ),
    dependencies: [schedule_dep, dependency('xgboost', include_type: 'system')],
  ),
  dependencies: schedule_dep,
)
