# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'alloc_view.c',
  'csv_writer.c',
  'diagnosis_view.c',
  'fleet_view.c',
  'health_view.c',
  'map_view.c',
  'matrix_bandwidth_view.c',
  'matrix_progress.c',
  'matrix_view.c',
  'replay_summary.c',
  'status_view.c',
  'stragglers_view.c',
  'table.c',
  'top_screen.c',
  'top_view.c',
)
headers = [
  'alloc_view.h',
  'csv_writer.h',
  'diagnosis_view.h',
  'fleet_view.h',
  'health_view.h',
  'map_view.h',
  'matrix_view.h',
  'replay_summary.h',
  'status_view.h',
  'stragglers_view.h',
  'table.h',
  'top_screen.h',
  'top_view.h',
]
deps = [lib['base'], lib['record'], ncurses, smartcols]
