# SPDX-License-Identifier: BSD-3-Clause
executable('count_rewiring', 'count_rewiring.c', dependencies: lib['fleet'])
executable('sim_large', 'sim_large.c', dependencies: simulator)
executable('crowd', 'crowd.c', 'made_status.c',
  dependencies: [lib['channel'], lib['node'], lib['overview'], all_headers])
