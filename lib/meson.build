# SPDX-License-Identifier: BSD-3-Clause
# In layer order. Each folder sets `sources`, its public `headers`, and the `deps` that it may use.
folders = [
  'base',
  'client', 'host', 'probe', 'record',
  'port', 'estimate', 'fleet', 'journal', 'recording',
  'channel', 'fabric', 'diagnose', 'check', 'matrix', 'sched', 'align', 'stability',
  'node', 'overview', 'render', 'report',
]

lib = {}
foreach folder : folders
  c_args = []
  subdir(folder)
  run_command('export-headers.sh', meson.current_source_dir() / folder, meson.current_build_dir(),
    ' '.join(headers), check: true)
  archive = static_library('sonde_' + folder, sources,
    c_args: c_args, include_directories: 'private' / folder, dependencies: deps,
    implicit_include_directories: false)
  lib += {folder: declare_dependency(
    link_with: archive, include_directories: 'public' / folder, dependencies: deps)}
endforeach

# For tests, which may look inside.
all_headers = declare_dependency(include_directories: '.')
