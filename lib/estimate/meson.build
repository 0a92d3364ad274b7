# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'bounds.c',
  'curve.c',
  'edge_tracker.c',
  'fit_settings.c',
  'fit_status.c',
  'floor_curve.c',
  'floor_history.c',
  'link_tally.c',
  'pool_fit.c',
  'reducer.c',
  'select_rank.c',
  'sieve.c',
  'solver.c',
  'solver_bounds.c',
  'solver_fit.c',
  'solver_graph.c',
  'solver_history.c',
  'solver_instant.c',
)
deps = [lib['record']]
