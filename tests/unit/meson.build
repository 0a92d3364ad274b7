# SPDX-License-Identifier: BSD-3-Clause
# A program for each of these libraries. The other folders here declare their own.
foreach folder : [
  'base', 'channel', 'check', 'diagnose', 'estimate', 'fabric', 'fleet', 'host', 'journal',
  'matrix', 'node', 'overview', 'probe', 'record', 'recording', 'render', 'sched',
]
  subdir(folder)
  test(folder, executable('test_' + folder, sources, dependencies: [lib[folder], test_support]),
    suite: 'unit', timeout: 300)
endforeach

# Apart, since it replaces libibverbs.
test('nic_watch', executable('test_nic_watch', 'host/test_nic_watch.c',
  dependencies: [lib['host'], test_support]), suite: 'unit', timeout: 300)
