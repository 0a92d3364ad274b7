# SPDX-License-Identifier: BSD-3-Clause
test('clock_tie', executable('test_clock_tie', 'test_clock_tie.c',
  dependencies: [lib['port'], test_support]), suite: 'unit')
