# SPDX-License-Identifier: BSD-3-Clause
executable('crowd', 'crowd.c', dependencies: [lib['channel'], lib['node'], all_headers])
