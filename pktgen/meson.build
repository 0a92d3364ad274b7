# SPDX-License-Identifier: BSD-3-Clause
pktgen_sources = files(run_command(list_sources, check: true).stdout().split())
pktgen_deps = [lib['port'], lib['fleet']]
