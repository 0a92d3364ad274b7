# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'test_agenda.c',
  'test_cluster_key.c',
  'test_engine.c',
  'test_many_edges.c',
  'test_siphash_burst.c',
  'test_wire.c',
)
