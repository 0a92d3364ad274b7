# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'phase.c',
  'phase_column.c',
  'phase_files.c',
  'statistics.c',
)
headers = [
  'phase.h',
  'phase_files.h',
  'statistics.h',
]
deps = [lib['base'], lib['journal'], lib['record'], lib['recording']]
