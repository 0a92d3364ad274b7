# SPDX-License-Identifier: BSD-3-Clause
sockets_deps = [lib['port'], test_support]

test('sockets', executable('test_sockets', 'test_correlator.c', 'test_udp_loopback.c',
  'test_transfer.c', 'test_udp_veth.c', 'port_pair.c', '../dpdk/rig.c',
  include_directories: '../dpdk',
  dependencies: sockets_deps), suite: 'unit', timeout: 300)

wrapped = []
foreach call : ['clock_gettime', 'ioctl', 'open64', 'recvmmsg', 'sendmmsg', 'setsockopt']
  wrapped += '-Wl,--wrap=' + call
endforeach
test('udp_faked', executable('test_udp_faked',
  'test_udp_faked.c', 'fake_kernel.c', 'fake_wire.c', 'port_pair.c',
  link_args: wrapped, dependencies: sockets_deps), suite: 'unit', timeout: 300)

test('verbs_faked', executable('test_verbs_faked',
  'test_verbs_faked.c', 'fake_verbs.c', 'fake_kernel.c', 'fake_wire.c', 'port_pair.c',
  link_args: wrapped, dependencies: sockets_deps), suite: 'unit', timeout: 300)
