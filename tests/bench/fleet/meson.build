# SPDX-License-Identifier: BSD-3-Clause
executable('reporters', 'reporters.c', dependencies: [lib['channel'], lib['node'], all_headers])
