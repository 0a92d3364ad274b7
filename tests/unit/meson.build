# SPDX-License-Identifier: BSD-3-Clause
# A program for each library. Folders that need more than that have a meson.build of their own.
unit_tests = {
  'alloc': files(
    'alloc/test_allocator.c',
    'alloc/test_follow_host.c',
    'alloc/test_nic_fitness.c',
    'alloc/test_optimal.c',
  ),
  'base': files(
    'base/test_histogram.c',
    'base/test_hostlist.c',
    'base/test_json_key.c',
    'base/test_json_writer.c',
    'base/test_log.c',
    'base/test_nanotime.c',
    'base/test_offset.c',
    'base/test_option.c',
    'base/test_request.c',
    'base/test_ring.c',
  ),
  'estimate': files(
    'estimate/test_curve.c',
    'estimate/test_edge_tracker.c',
    'estimate/test_solver.c',
  ),
  'fleet': files(
    'fleet/test_channel.c',
    'fleet/test_graph.c',
    'fleet/test_plan.c',
    'fleet/test_zmtp.c',
  ),
  'health': files(
    'health/test_check.c',
    'health/test_diagnosis.c',
    'health/test_edge_trend.c',
    'health/test_matrix.c',
    'health/test_port_health.c',
  ),
  'host': files(
    'host/test_nic_counters.c',
    'host/test_port_choice.c',
    'host/test_port_merge.c',
    'host/test_port_spec.c',
  ),
  'node': files(
    'node/test_wall_watch.c',
  ),
  'probe': files(
    'probe/test_cluster_key.c',
    'probe/test_engine.c',
    'probe/test_siphash_burst.c',
    'probe/test_wire.c',
  ),
  'record': files(
    'record/journal_fixture.c',
    'record/test_journal.c',
    'record/test_journal_page.c',
    'record/test_journal_reader.c',
    'record/test_record.c',
    'record/test_recording.c',
  ),
  'render': files(
    'render/test_views.c',
  ),
  'throttle': files(
    'throttle/test_counter_rate.c',
    'throttle/test_throttle.c',
    'throttle/test_tokens.c',
  ),
}

foreach folder, sources : unit_tests
  test(folder, executable('test_' + folder, sources, dependencies: [lib[folder], test_support]),
    suite: 'unit', timeout: 300)
endforeach

# Apart, since it replaces libibverbs.
test('nic_watch', executable('test_nic_watch', 'host/test_nic_watch.c',
  dependencies: [lib['host'], test_support]), suite: 'unit', timeout: 300)
