chart_library = get_option('chart_js')
if not import('fs').is_file(chart_library)
  error(chart_library + ' is missing. Run scripts/setup, or name Chart.js 3 with -Dchart_js=PATH/chart.min.js')
endif
report_text = custom_target(
  input: [chart_library, 'page.html', 'style.css', 'elements.js', 'charts.js', 'main.js'],
  output: 'report_files.c',
  command: [embed, 'report_files', '@OUTPUT@', '@INPUT@'],
)
report_needs = [costmodel_dep, db_dep]
report_dep = declare_dependency(
  link_with: static_library('report', files('anonymous.c', 'data.c', 'members.c', 'page.c'), report_text, dependencies: report_needs),
  dependencies: report_needs,
)
