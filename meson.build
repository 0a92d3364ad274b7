# SPDX-License-Identifier: BSD-3-Clause
project('sonde', 'c',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 1.0',
  default_options: ['c_std=c17', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DSONDE_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wformat-security',
  '-Wno-missing-field-initializers',
  language: 'c')
if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', '-fno-sanitize-recover=all', language: 'c')
endif

criterion = dependency('criterion', required: get_option('tests'))
dpdk = dependency('libdpdk', include_type: 'system')
expat = dependency('expat')
hwloc = dependency('hwloc')
ibverbs = dependency('libibverbs', include_type: 'system')
isal = dependency('libisal')
jansson = dependency('jansson')
libm = cc.find_library('m')
mnl = dependency('libmnl')
ncurses = dependency('ncursesw', include_type: 'system')
smartcols = dependency('smartcols')
sodium = dependency('libsodium')
systemd = dependency('libsystemd')
threads = dependency('threads')
zmq = dependency('libzmq', include_type: 'system')

python = import('python').find_installation(
  modules: ['setuptools', 'wheel'], required: get_option('python'))
scdoc = find_program('scdoc', required: get_option('man'))

subdir('lib')
subdir('app/sonde')
subdir('app/sonded')
subdir('pktgen')

# Declared here so that the programs land at the top of the build folder.
sonde = executable('sonde', sonde_sources, dependencies: sonde_deps, install: true)
sonded = executable('sonded', sonded_sources, dependencies: sonded_deps, install: true)
pktgen = executable('sonde-pktgen', pktgen_sources, dependencies: pktgen_deps, install: true)
libsonde = shared_library('sonde', libsonde_sources, kwargs: libsonde_settings)
import('pkgconfig').generate(libsonde, description: 'Cluster time from a running sonded')

subdir('config')
if scdoc.found()
  subdir('docs/man')
endif

if criterion.found()
  subdir('tests')
endif
