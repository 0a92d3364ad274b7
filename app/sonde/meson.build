# SPDX-License-Identifier: BSD-3-Clause
sonde_sources = files(run_command(list_sources, check: true).stdout().split())
sonde_deps = [
  lib['align'], lib['alloc'], lib['client'], lib['estimate'], lib['fleet'], lib['health'],
  lib['render'], lib['report'], lib['throttle'], ncurses, declare_dependency(include_directories: '.'),
]

commands = ''
foreach name : run_command(list_sources, check: true).stdout().split()
  if name.startswith('cmd_')
    commands += ' X(@0@)'.format(name.substring(4, -2))
  endif
endforeach
configure_file(output: 'commands.h', configuration: {'COMMANDS(X)': commands})
