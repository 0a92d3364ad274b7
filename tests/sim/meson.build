# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  '../unit/fabric/model_fabric.c',
  'edge_trial.c',
  'link_trial.c',
  'random_world.c',
  'sim_audit.c',
  'sim_clock.c',
  'sim_clos.c',
  'sim_cluster.c',
  'sim_edge.c',
  'sim_fabric.c',
  'sim_fleet.c',
  'sim_health.c',
  'sim_host.c',
  'sim_link.c',
  'sim_matrix.c',
  'sim_network.c',
  'sim_poller.c',
  'sim_post.c',
  'sim_session.c',
)
tests = files(
  'test_broken_assumptions.c',
  'test_edge_accuracy.c',
  'test_edge_events.c',
  'test_edge_intervals.c',
  'test_failover.c',
  'test_false_messages.c',
  'test_fault_naming.c',
  'test_fault_succession.c',
  'test_flapping_ports.c',
  'test_fleet_history.c',
  'test_fleet_intervals.c',
  'test_fleet_verdicts.c',
  'test_link_faults.c',
  'test_load_notice.c',
  'test_matrix_blame.c',
  'test_matrix_rounds.c',
  'test_network_accuracy.c',
  'test_port_verdicts.c',
  'test_standing_queue.c',
  'test_utc.c',
)
deps = [lib['client'], lib['matrix'], lib['node'], lib['overview'], lib['render'], lib['sched'],
  test_support]

# Benchmarks use it too.
simulator = declare_dependency(link_with: static_library('simulator', sources, dependencies: deps),
  include_directories: '.', dependencies: deps)
test('sim', executable('test_sim', tests, dependencies: simulator), suite: 'sim', timeout: 1200)
