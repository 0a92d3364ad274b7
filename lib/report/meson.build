# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'fabric_drawing.c',
  'report.c',
  'report_clocks.c',
  'report_edges.c',
  'report_journal.c',
  'report_loads.c',
  'report_matrix.c',
  'report_state.c',
  'report_verdict.c',
  'trend.c',
)
foreach name : ['page.html', 'charts.js', 'save.js', 'verdict.js', 'matrix.js', 'sections.js']
  sources += custom_target(name + '.inc', input: name, output: name + '.inc', capture: true,
    command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed "s/[0-9][0-9]*/&,/g"', '@INPUT@'])
endforeach
headers = [
  'report.h',
]
# For the .inc files. Under an absolute path, ninja would not know them for its own outputs.
c_args = ['-Ilib/report']
deps = [lib['base'], lib['diagnose'], lib['fabric'], lib['journal'], lib['matrix'], lib['stability']]
