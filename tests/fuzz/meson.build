# SPDX-License-Identifier: BSD-3-Clause
fs = import('fs')

# Each program but its main(), so that a target reaches the real handlers.
parts = {}
foreach program, made_of : {
  'sonde': [sonde_sources, sonde_deps], 'sonded': [sonded_sources, sonded_deps],
}
  sources = []
  foreach source : made_of[0]
    sources += fs.name(source) == 'main.c' ? [] : [source]
  endforeach
  parts += {program: declare_dependency(
    link_with: static_library(program + '_parts', sources,
      dependencies: made_of[1], build_by_default: false),
    dependencies: made_of[1])}
endforeach

json_mutator = declare_dependency(sources: 'json_mutator.c')
staged_daemon = [parts['sonded'], json_mutator, declare_dependency(sources: 'stage.c',
  link_args: ['-Wl,--wrap=journal_write', '-Wl,--wrap=worker_submit'])]

targets = {
  'config': [parts['sonded'], json_mutator],
  'control': staged_daemon,
  'control_frame': lib['channel'],
  'csv': parts['sonde'],
  'fabric_file': [lib['fabric'], lib['render']],
  'edge_figures': lib['diagnose'],
  'frame': [lib['port'], lib['probe'], lib['estimate']],
  'hostlist': lib['base'],
  'incidents': lib['overview'],
  'journal': parts['sonde'],
  'map': lib['fabric'],
  'member_source': lib['fleet'],
  'packed': [lib['node'], lib['fleet'], lib['diagnose']],
  'phase': [lib['stability'], lib['recording']],
  'port_spec': lib['host'],
  'protobuf': parts['sonde'],
  'query': staged_daemon,
  'route': [lib['fabric'], lib['port']],
  'status': lib['overview'],
  'topology': lib['sched'],
  'trace': parts['sonde'],
}

# Without -Dfuzz they are only declared, which is all that the linter needs.
foreach name, deps : targets
  executable('fuzz_' + name, 'fuzz_@0@.c'.format(name), 'fuzz.c', dependencies: [deps, all_headers, libm],
    link_args: '-fsanitize=fuzzer', build_by_default: false)
endforeach
