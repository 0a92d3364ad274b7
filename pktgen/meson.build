# SPDX-License-Identifier: BSD-3-Clause
pktgen_sources = files('frames.c', 'main.c', 'malformed.c', 'probes.c', 'report.c', 'run.c', 'target.c')
pktgen_deps = [
  lib['base'], lib['channel'], lib['fleet'], lib['port'], lib['probe'], lib['render'],
]
