# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'blame_faint_loss.c',
  'blame_hosts.c',
  'blame_network.c',
  'blame_paths.c',
  'diagnosis.c',
  'edge_figures.c',
  'edge_figures_pack.c',
  'evidence.c',
  'fault.c',
  'inquiry.c',
  'link_status.c',
  'name_numbers.c',
  'saved_episodes.c',
  'saved_history.c',
  'saved_journal.c',
  'symptom.c',
)
headers = [
  'diagnosis.h',
  'edge_figures.h',
  'evidence.h',
  'fault.h',
  'link_status.h',
  'name_numbers.h',
  'saved_diagnosis.h',
  'symptom.h',
]
subdir('health')
deps = [lib['base'], lib['estimate'], lib['host'], lib['journal'], lib['probe'], lib['record']]
