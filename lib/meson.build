# SPDX-License-Identifier: BSD-3-Clause
# In layer order. A folder sees only the headers of the folders that it names in `deps`.
folders = [
  'base',
  'client', 'record', 'host', 'probe',
  'port', 'estimate', 'fleet',
  'health', 'alloc', 'throttle', 'align', 'render', 'report',
  'node',
]

lib = {}
foreach folder : folders
  c_args = []
  subdir(folder)
  headers = include_directories(folder)
  archive = static_library('sonde_' + folder, sources,
    c_args: c_args, include_directories: headers, dependencies: deps)
  lib += {folder: declare_dependency(
    link_with: archive, include_directories: headers, dependencies: deps)}
endforeach
