# SPDX-License-Identifier: BSD-3-Clause
sources = files(run_command(list_sources, check: true).stdout().split())
deps = [lib['host'], dpdk, dependency('libbpf'), dependency('libxdp'), ibverbs, mnl]
c_args = ['-DALLOW_EXPERIMENTAL_API'] # for rte_eth_read_clock()
