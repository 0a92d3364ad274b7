# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'clock_tie.c',
  'clock_tie_phc.c',
  'dpdk_af_packet.c',
  'dpdk_af_xdp.c',
  'dpdk_bifurcated.c',
  'dpdk_clocks.c',
  'dpdk_device.c',
  'dpdk_eal.c',
  'dpdk_memif.c',
  'dpdk_network.c',
  'dpdk_packets.c',
  'dpdk_pci.c',
  'dpdk_port.c',
  'dpdk_stamps.c',
  'dpdk_telemetry.c',
  'frame.c',
  'kernel_net.c',
  'memif_view.c',
  'poll_gate.c',
  'port.c',
  'sent_frames.c',
  'stamp_trial.c',
  'udp_interface.c',
  'udp_nic.c',
  'udp_packets.c',
  'udp_port.c',
  'unix_link.c',
  'verbs_device.c',
  'verbs_packets.c',
  'verbs_port.c',
  'verbs_routes.c',
)
deps = [lib['host'], dpdk, dependency('libbpf'), dependency('libxdp'), ibverbs, mnl]
c_args = ['-DALLOW_EXPERIMENTAL_API'] # for rte_eth_read_clock()
c_args += cc.get_supported_arguments('-mprfchw') # CPUs that cannot prefetch to write pass over it
c_args += cc.get_supported_arguments('-mtune=generic') # DPDK's -march would halve wide loads
