# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'test_diagnosis.c',
)
subdir('health')

# Apart, since it needs the report as well.
test('saved_files', executable('test_saved_files', 'test_saved_files.c',
  dependencies: [lib['report'], test_support]), suite: 'unit', timeout: 300)
