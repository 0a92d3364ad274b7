# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'edge_trial.c',
  'sim_clock.c',
  'sim_cluster.c',
  'sim_edge.c',
  'sim_fabric.c',
  'sim_fleet.c',
  'sim_link.c',
  'test_edge_accuracy.c',
  'test_edge_events.c',
  'test_edge_intervals.c',
  'test_failover.c',
  'test_fault_naming.c',
  'test_matrix_rounds.c',
  'test_network_accuracy.c',
)
test('sim', executable('test_sim', sources, dependencies: [lib['node'], lib['render'], test_support]),
  suite: 'sim', timeout: 1200)
