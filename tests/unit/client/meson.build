# SPDX-License-Identifier: BSD-3-Clause
test('client',
  executable('test_client',
    'fixture.c', 'test_attach.c', 'test_convert.c', 'test_instant.c', 'test_stamps.c',
    dependencies: [lib['client'], test_support]),
  suite: 'unit', timeout: 300)

# For the system tests.
libsonde_user = declare_dependency(link_with: libsonde,
  dependencies: all_headers)
executable('print_readings', 'print_readings.c', dependencies: libsonde_user)
executable('publish_clock', 'publish_clock.c', dependencies: [lib['client'], all_headers])
