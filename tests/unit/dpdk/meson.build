# SPDX-License-Identifier: BSD-3-Clause
if not dpdk.found()
  test('dpdk_absent', executable('test_dpdk_absent', 'rig.c', 'test_absent.c',
    dependencies: [lib['port'], test_support]), suite: 'unit')
  foreach name : ['dpdk', 'dpdk_faked']
    test(name, find_program('sh'), args: ['-c', 'echo built without DPDK; exit 77'], suite: 'unit')
  endforeach
  subdir_done()
endif

dpdk_test = {'c_args': '-DALLOW_EXPERIMENTAL_API', 'dependencies': [lib['port'], test_support]}

test('dpdk', executable('test_dpdk', 'rig.c', 'test_bursts.c', 'test_frame.c', 'test_memif.c',
  'test_memif_rings.c', 'test_veth.c',
  export_dynamic: true, kwargs: dpdk_test), suite: 'unit', timeout: 300)

test('dpdk_faked', executable('test_dpdk_faked',
  'rig.c', 'test_dpdk_faked.c', 'fake_ethdev.c', 'fake_nic_clock.c',
  '../sockets/fake_wire.c', '../sockets/port_pair.c',
  include_directories: '../sockets', link_args: ['-Wl,--wrap=ioctl', '-Wl,--wrap=open64'],
  kwargs: dpdk_test), suite: 'unit', timeout: 300)
