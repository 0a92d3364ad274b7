# SPDX-License-Identifier: BSD-3-Clause
test_support = declare_dependency(
  link_with: static_library('test_support',
    'support/scratch.c', 'support/seeded.c', dependencies: [criterion, libm]),
  include_directories: 'support',
  dependencies: [all_headers, criterion, libm])

shared_module('fake_adjtimex', 'support/fake_adjtimex.c', override_options: 'b_sanitize=none')
shared_module('stall_fsync', 'support/stall_fsync.c', override_options: 'b_sanitize=none')

subdir('unit')
subdir('sim')
subdir('race')
subdir('unit/client')
subdir('unit/dpdk')
subdir('unit/load')
subdir('unit/sockets')
subdir('unit/trace')
subdir('bench/blame')
subdir('bench/channel')
subdir('bench/estimate')
subdir('bench/fleet')
subdir('bench/libsonde')
subdir('bench/load')
subdir('bench/map')
subdir('bench/matrix')
subdir('bench/packets')
subdir('bench/record')
subdir('bench/scheduler')
subdir('bench/udp')
subdir('fuzz')
