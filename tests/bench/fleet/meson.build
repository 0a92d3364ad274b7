# SPDX-License-Identifier: BSD-3-Clause
executable('crowd', 'crowd.c', dependencies: [lib['channel'], lib['node'], all_headers])
executable('count_rewiring', 'count_rewiring.c', dependencies: lib['fleet'])
executable('sim_large', 'sim_large.c', dependencies: simulator)
