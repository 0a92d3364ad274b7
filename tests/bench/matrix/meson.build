# SPDX-License-Identifier: BSD-3-Clause
executable('time_matrix', 'time_matrix.c', '../../sim/sim_matrix.c',
  include_directories: '../../sim',
  dependencies: [lib['matrix'], lib['probe'], lib['render'], test_support])
