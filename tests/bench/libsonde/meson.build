# SPDX-License-Identifier: BSD-3-Clause
executable('time_libsonde', 'time_libsonde.c', link_with: libsonde,
  include_directories: include_directories('../../../lib/base', '../../../lib/client'))
