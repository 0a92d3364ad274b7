# SPDX-License-Identifier: BSD-3-Clause
test_support = declare_dependency(
  link_with: static_library('test_support',
    'support/scratch.c', 'support/seeded.c', dependencies: [criterion, libm]),
  include_directories: 'support',
  dependencies: [criterion, libm])

subdir('unit')
subdir('sim')
foreach folder : run_command('sh', '-c', 'cd "$MESON_SOURCE_ROOT/tests" && ls unit/*/meson.build bench/*/meson.build 2>/dev/null | xargs -rn1 dirname; true', check: true).stdout().split()
  subdir(folder)
endforeach
