# SPDX-License-Identifier: BSD-3-Clause
executable('time_libsonde', 'time_libsonde.c', link_with: libsonde,
  dependencies: all_headers)
executable('act_at', 'act_at.c', link_with: libsonde, dependencies: all_headers)
