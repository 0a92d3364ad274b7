# SPDX-License-Identifier: BSD-3-Clause
names = run_command(list_sources, check: true).stdout().split()
if names.length() > 0
  test('sim', executable('test_sim', names, dependencies: [lib['node'], lib['render'], test_support]),
    suite: 'sim', timeout: 1200)
endif
