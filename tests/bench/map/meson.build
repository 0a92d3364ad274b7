# SPDX-License-Identifier: BSD-3-Clause
executable('time_map', 'time_map.c', '../../unit/fabric/model_fabric.c',
  include_directories: '../../unit/fabric', dependencies: [lib['fabric'], lib['render'], test_support])
