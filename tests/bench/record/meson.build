# SPDX-License-Identifier: BSD-3-Clause
executable('time_solver', 'time_solver.c',
  dependencies: [lib['estimate'], lib['fleet'], test_support])
executable('time_record', 'time_record.c', dependencies: [lib['journal'], lib['recording'], test_support])
