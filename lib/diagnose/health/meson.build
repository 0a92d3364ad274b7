# SPDX-License-Identifier: BSD-3-Clause
sources += files(
  'core_meter.c',
  'edge_trend.c',
  'edge_watch.c',
  'flap_history.c',
  'flow_history.c',
  'monitor.c',
  'port_facts.c',
  'port_health.c',
  'port_verdict.c',
)
headers += [
  'health/core_meter.h',
  'health/edge_trend.h',
  'health/edge_watch.h',
  'health/flap_history.h',
  'health/flow_history.h',
  'health/monitor.h',
  'health/port_facts.h',
  'health/port_health.h',
  'health/port_verdict.h',
]
