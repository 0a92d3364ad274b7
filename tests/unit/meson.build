# SPDX-License-Identifier: BSD-3-Clause
# A program for each library. Folders that need more than that have a meson.build of their own.
unit_tests = {
  'base': files(
    'base/test_field.c',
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
    'base/test_worker.c',
  ),
  'channel': files(
    'channel/test_channel.c',
    'channel/test_zmtp.c',
  ),
  'check': files(
    'check/test_check.c',
  ),
  'diagnose': files(
    'diagnose/test_diagnosis.c',
    'diagnose/test_edge_trend.c',
    'diagnose/test_port_health.c',
  ),
  'estimate': files(
    'estimate/test_curve.c',
    'estimate/test_edge_tracker.c',
    'estimate/test_solver.c',
  ),
  'fleet': files(
    'fleet/test_graph.c',
    'fleet/test_plan.c',
  ),
  'host': files(
    'host/test_nic_counters.c',
    'host/test_port_choice.c',
    'host/test_port_merge.c',
    'host/test_port_spec.c',
  ),
  'journal': files(
    'journal/journal_fixture.c',
    'journal/test_journal.c',
    'journal/test_journal_page.c',
    'journal/test_journal_reader.c',
  ),
  'matrix': files(
    'matrix/test_matrix.c',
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
    'record/test_record.c',
  ),
  'recording': files(
    'recording/test_recording.c',
  ),
  'render': files(
    'render/test_views.c',
  ),
  'sched': files(
    'sched/test_allocator.c',
    'sched/test_counter_rate.c',
    'sched/test_follow_host.c',
    'sched/test_nic_fitness.c',
    'sched/test_optimal.c',
    'sched/test_throttle.c',
    'sched/test_tokens.c',
  ),
}

foreach folder, sources : unit_tests
  test(folder, executable('test_' + folder, sources, dependencies: [lib[folder], test_support]),
    suite: 'unit', timeout: 300)
endforeach

# Apart, since it replaces libibverbs.
test('nic_watch', executable('test_nic_watch', 'host/test_nic_watch.c',
  dependencies: [lib['host'], test_support]), suite: 'unit', timeout: 300)
