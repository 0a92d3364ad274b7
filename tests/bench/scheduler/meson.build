# SPDX-License-Identifier: BSD-3-Clause
executable('time_queries', 'time_queries.c',
  include_directories: include_directories('../../../lib/base'))
