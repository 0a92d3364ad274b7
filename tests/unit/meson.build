# SPDX-License-Identifier: BSD-3-Clause
foreach folder : folders
  names = run_command('sh', '-c', 'cd "$MESON_SOURCE_ROOT/tests/unit" && { test -e @0@/meson.build || ls @0@/*.c; } 2>/dev/null; true'.format(folder), check: true).stdout().split()
  if names.length() > 0
    test(folder, executable('test_' + folder, names, dependencies: [lib[folder], test_support]),
      suite: 'unit', timeout: 300)
  endif
endforeach
