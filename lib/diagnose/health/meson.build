# SPDX-License-Identifier: BSD-3-Clause
sources += files(
  'core_meter.c',
  'drop_watch.c',
  'edge_trend.c',
  'edge_watch.c',
  'flap_history.c',
  'flow_history.c',
  'monitor.c',
  'outage_watch.c',
  'port_facts.c',
  'port_flaps.c',
  'port_health.c',
  'port_verdict.c',
)
headers += [
  'health/core_meter.h',
  'health/drop_watch.h',
  'health/edge_trend.h',
  'health/edge_watch.h',
  'health/flap_history.h',
  'health/flow_history.h',
  'health/monitor.h',
  'health/outage_watch.h',
  'health/port_facts.h',
  'health/port_flaps.h',
  'health/port_health.h',
  'health/port_verdict.h',
]
