# SPDX-License-Identifier: BSD-3-Clause
project('sonde', 'c',
  version: '0.2.0',
  license: 'BSD-3-Clause',
  meson_version: '>= 0.61',
  default_options: ['c_std=c17', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE', '-DSONDE_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wformat-security',
  '-Wno-missing-field-initializers',
  '-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_68', '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_68',
  language: 'c')
if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', '-fno-sanitize-recover=all', language: 'c')
endif

# The floor is what Ubuntu 22.04 and RHEL 9 have. `make test-oldest` holds the sources to it.
glibc_minor = cc.get_define('__GLIBC_MINOR__', prefix: '#include <features.h>')
assert(glibc_minor == '' or glibc_minor.to_int() >= 34, 'Sonde needs glibc 2.34 or later')
# A call that is newer than the floor fails to link, as an undefined __wrap_NAME.
foreach too_new : [
  'arc4random', 'arc4random_buf', 'arc4random_uniform', 'epoll_pwait2', 'pidfd_open',
  'pidfd_send_signal', 'json_object_deln', 'json_object_getn', 'json_object_iter_key_len',
  'json_object_setn_new', 'json_object_setn_new_nocheck',
]
  add_project_link_arguments('-Wl,--wrap=' + too_new, language: 'c')
endforeach

criterion = dependency('criterion', required: get_option('tests'))
dpdk = dependency('libdpdk', version: '>= 22.11', include_type: 'system',
  required: get_option('dpdk'))
expat = dependency('expat')
glib = dependency('glib-2.0', version: '>= 2.68', include_type: 'system')
hwloc = dependency('hwloc', version: '>= 2.4')
ibverbs = dependency('libibverbs', version: '>= 1.14', include_type: 'system') # rdma-core 36
isal = dependency('libisal')
jansson = dependency('jansson', version: '>= 2.13')
libm = cc.find_library('m')
mnl = dependency('libmnl')
ncurses = dependency('ncursesw', include_type: 'system')
smartcols = dependency('smartcols')
sodium = dependency('libsodium')
systemd = dependency('libsystemd', version: '>= 247')
threads = dependency('threads')
zmq = dependency('libzmq', include_type: 'system')
zstd = dependency('libzstd', version: '>= 1.4')

xdp_option = get_option('xdp').require(dpdk.found(), error_message: 'af_xdp ports need DPDK')
bpf = dependency('libbpf', version: '>= 0.8', required: xdp_option)
xdp = dependency('libxdp', required: xdp_option)
add_project_arguments('-DBUILT_WITH_DPDK=@0@'.format(dpdk.found().to_int()),
  '-DBUILT_WITH_XDP=@0@'.format((bpf.found() and xdp.found()).to_int()), language: 'c')
summary({'dpdk ports and sonde-pktgen': dpdk.found(), 'af_xdp ports': bpf.found() and xdp.found()},
  bool_yn: true)

# setuptools has that module, and so reads pyproject.toml, from version 61 on.
python = import('python').find_installation(
  modules: ['setuptools.config.pyprojecttoml', 'wheel'], required: get_option('python'))
scdoc = find_program('scdoc', required: get_option('man'))

subdir('lib')
app_headers = declare_dependency(include_directories: 'app')
subdir('app/sonde')
subdir('app/sonded')
subdir('pktgen')

# Declared here so that the programs land at the top of the build folder.
sonde = executable('sonde', sonde_sources, dependencies: sonde_deps, install: true)
sonded = executable('sonded', sonded_sources, dependencies: sonded_deps, install: true)
programs = {'sonde.1': sonde, 'sonded.8': sonded} # by their man pages
if dpdk.found()
  programs += {'sonde-pktgen.1':
    executable('sonde-pktgen', pktgen_sources, dependencies: pktgen_deps, install: true)}
endif
libsonde = shared_library('sonde', libsonde_sources, kwargs: libsonde_settings)
import('pkgconfig').generate(libsonde, description: 'Cluster time from a running sonded')

subdir('config')
if scdoc.found()
  subdir('docs/man')
endif

if criterion.found()
  subdir('tests')
endif
