# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'test_curve.c',
  'test_edge_tracker.c',
  'test_solver.c',
)
