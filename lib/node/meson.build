# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'describe.c',
  'edge.c',
  'explain.c',
  'load_notice.c',
  'membership.c',
  'message.c',
  'node.c',
  'node_health.c',
  'peer.c',
  'peering.c',
  'receipts.c',
  'reference.c',
  'reporters.c',
  'reports.c',
  'succession.c',
  'time_records.c',
  'timekeeper.c',
  'timescale.c',
  'wall_watch.c',
)
headers = [
  'explain.h',
  'message.h',
  'node.h',
  'node_health.h',
  'node_types.h',
  'timescale.h',
  'wall_watch.h',
]
deps = [lib['base'], lib['diagnose'], lib['estimate'], lib['fleet'], lib['probe'], lib['record']]
