# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'describe.c',
  'edge.c',
  'node.c',
  'peering.c',
  'receipts.c',
  'reference.c',
  'succession.c',
  'time_records.c',
  'timekeeper.c',
  'timescale.c',
  'wall_watch.c',
)
deps = [lib['client'], lib['estimate'], lib['fleet'], lib['host'], lib['health']]
