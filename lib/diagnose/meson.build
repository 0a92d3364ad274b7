# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'blame_faint_loss.c',
  'blame_hosts.c',
  'blame_network.c',
  'blame_paths.c',
  'diagnosis.c',
  'evidence.c',
  'fault_report.c',
  'health_limits.c',
  'edge_figures.c',
  'saved_episodes.c',
  'saved_history.c',
  'saved_journal.c',
  'symptom.c',
)
headers = [
  'diagnosis.h',
  'evidence.h',
  'edge_figures.h',
  'saved_diagnosis.h',
  'symptom.h',
]
subdir('health')
deps = [lib['base'], lib['estimate'], lib['host'], lib['journal'], lib['probe'], lib['record']]
