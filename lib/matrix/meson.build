# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'bandwidth_blame.c',
  'bandwidth_grid.c',
  'bandwidth_rounds.c',
  'burst.c',
  'matrix.c',
  'matrix_cell.c',
  'matrix_coverage.c',
  'matrix_doubt.c',
  'matrix_grid.c',
  'matrix_pairs.c',
  'matrix_plan.c',
  'matrix_routes.c',
  'matrix_rows.c',
  'matrix_sample.c',
  'matrix_settings.c',
  'order_log.c',
  'saved_matrix.c',
)
headers = [
  'bandwidth_order.h',
  'burst.h',
  'matrix.h',
  'matrix_cell.h',
  'matrix_pairs.h',
  'matrix_plan.h',
  'matrix_rows.h',
  'matrix_settings.h',
  'order_log.h',
  'saved_matrix.h',
]
deps = [lib['base'], lib['check'], lib['diagnose'], lib['estimate'], lib['fabric'], lib['fleet'],
  lib['journal'], lib['probe']]
