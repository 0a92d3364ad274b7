# SPDX-License-Identifier: BSD-3-Clause
test('dpdk', executable('test_dpdk', 'rig.c', 'test_memif.c', 'test_veth.c',
    c_args: '-DALLOW_EXPERIMENTAL_API', dependencies: [lib['port'], test_support]),
  suite: 'unit', timeout: 300)
