# SPDX-License-Identifier: BSD-3-Clause
sources += files(
  'test_drop_watch.c',
  'test_edge_figures.c',
  'test_edge_trend.c',
  'test_flap_history.c',
  'test_port_health.c',
)
