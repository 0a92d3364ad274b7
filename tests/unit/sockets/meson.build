# SPDX-License-Identifier: BSD-3-Clause
sockets_deps = [lib['port'], test_support]

test('sockets', executable('test_sockets', 'test_clock_tie.c', 'test_udp_loopback.c', 'port_pair.c',
  dependencies: sockets_deps), suite: 'unit', timeout: 300)
