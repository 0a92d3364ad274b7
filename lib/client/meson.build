# SPDX-License-Identifier: BSD-3-Clause
libsonde_sources = files('cross_stamp.c', 'instant.c', 'kernel_view.c', 'libsonde.c', 'piece.c',
  'segment.c', 'wait.c')
sources = libsonde_sources + files('publisher.c')
headers = [
  'instant.h',
  'kernel_view.h',
  'publisher.h',
  'segment.h',
  'sonde.h',
  'sonde_inline.h',
]
deps = [lib['base']]

# It takes only inline helpers from lib/base, and links nothing but libc.
libsonde_exports = meson.current_source_dir() / 'libsonde.map'
libsonde_settings = {
  'version': '1.1.0',
  'include_directories': include_directories('..'),
  'c_args': [
    '-fno-semantic-interposition', '-fno-plt', '-falign-functions=64',
    '-ftls-model=initial-exec', # the default adds a call that costs as much as a conversion
    '-fno-tree-vectorize', # it would lengthen sonde_now()
  ],
  'link_args': ['-Wl,--version-script=' + libsonde_exports],
  'link_depends': libsonde_exports,
  'install': true,
}
install_headers('sonde.h', 'sonde_inline.h')
