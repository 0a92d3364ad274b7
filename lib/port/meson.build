# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'clock_tie.c',
  'clock_tie_phc.c',
  'frame.c',
  'port.c',
  'stamp_trial.c',
  'udp_interface.c',
  'udp_nic.c',
  'udp_packets.c',
  'udp_port.c',
  'verbs_clock.c',
  'verbs_device.c',
  'verbs_packets.c',
  'verbs_port.c',
  'verbs_routes.c',
)
deps = [lib['host'], ibverbs, dependency('libmlx5', include_type: 'system')]

if dpdk.found()
  sources += files(
    'dpdk_af_packet.c',
    'dpdk_bifurcated.c',
    'dpdk_clocks.c',
    'dpdk_device.c',
    'dpdk_eal.c',
    'dpdk_memif.c',
    'dpdk_network.c',
    'dpdk_pci.c',
    'dpdk_port.c',
    'dpdk_raw.c',
    'dpdk_receive.c',
    'dpdk_send.c',
    'dpdk_stamps.c',
    'dpdk_telemetry.c',
    'kernel_net.c',
    'memif_view.c',
    'own_mappings.c',
    'packet_ring.c',
    'poll_gate.c',
    'sent_frames.c',
    'unix_link.c',
  )
  deps += [dpdk, mnl]
  c_args = ['-DALLOW_EXPERIMENTAL_API'] # for rte_eth_read_clock()
  c_args += cc.get_supported_arguments('-mprfchw') # CPUs that cannot prefetch to write pass over it
  c_args += cc.get_supported_arguments('-mtune=generic') # DPDK's -march would halve wide loads
else
  sources += files('dpdk_absent.c')
endif

if bpf.found() and xdp.found()
  sources += files('dpdk_af_xdp.c')
  deps += [bpf, xdp]
elif dpdk.found()
  sources += files('dpdk_af_xdp_absent.c')
endif
