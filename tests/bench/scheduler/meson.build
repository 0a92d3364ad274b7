# SPDX-License-Identifier: BSD-3-Clause
executable('time_queries', 'time_queries.c',
  dependencies: all_headers)
