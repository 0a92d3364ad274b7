# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'csv_writer.c',
  'diagnosis_view.c',
  'health_view.c',
  'matrix_progress.c',
  'matrix_view.c',
  'status_view.c',
  'table.c',
)
deps = [lib['base'], smartcols]
