# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'blame_faint_loss.c',
  'blame_hosts.c',
  'blame_network.c',
  'blame_paths.c',
  'core_meter.c',
  'diagnosis.c',
  'edge_trend.c',
  'edge_watch.c',
  'evidence.c',
  'fault_report.c',
  'health_limits.c',
  'edge_figures.c',
  'port_health.c',
  'port_verdict.c',
  'saved_episodes.c',
  'saved_history.c',
  'saved_journal.c',
  'symptom.c',
)
headers = [
  'core_meter.h',
  'diagnosis.h',
  'edge_trend.h',
  'edge_watch.h',
  'evidence.h',
  'edge_figures.h',
  'port_health.h',
  'port_verdict.h',
  'saved_diagnosis.h',
  'symptom.h',
]
deps = [lib['base'], lib['estimate'], lib['host'], lib['journal'], lib['probe'], lib['record']]
