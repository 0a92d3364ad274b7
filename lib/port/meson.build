# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'clock/correlator.c',
  'clock/phc.c',
  'dpdk/frame.c',
  'port.c',
  'stamp_trial.c',
  'trace/packet.c',
  'trace/sockets.c',
  'transfer/rdma.c',
  'transfer/tcp.c',
  'transfer/transfer.c',
  'udp/interface.c',
  'udp/nic.c',
  'udp/packets.c',
  'udp/port.c',
  'udp/trace.c',
  'verbs/clock.c',
  'verbs/device.c',
  'verbs/packets.c',
  'verbs/port.c',
  'verbs/routes.c',
  'verbs/trace.c',
)
headers = [
  'dpdk/api.h',
  'dpdk/checksum.h',
  'dpdk/eal.h',
  'dpdk/frame.h',
  'dpdk/raw.h',
  'dpdk/telemetry.h',
  'port.h',
  'port_address.h',
  'port_trace.h',
  'port_types.h',
  'trace/packet.h',
  'transfer/transfer.h',
  'transfer/transfer_types.h',
]
deps = [lib['base'], lib['host'], ibverbs, sodium, dependency('libmlx5', include_type: 'system')]

if dpdk.found()
  sources += files(
    'dpdk/bursts.c',
    'dpdk/clocks.c',
    'dpdk/device.c',
    'dpdk/eal.c',
    'dpdk/kernel_net.c',
    'dpdk/network.c',
    'dpdk/pci.c',
    'dpdk/pmd/af_packet.c',
    'dpdk/pmd/af_packet_stamps.c',
    'dpdk/pmd/bifurcated.c',
    'dpdk/pmd/ice.c',
    'dpdk/pmd/memif.c',
    'dpdk/pmd/memif_packets.c',
    'dpdk/pmd/memif_rings.c',
    'dpdk/pmd/poll_gate.c',
    'dpdk/pmd/unix_link.c',
    'dpdk/port.c',
    'dpdk/raw.c',
    'dpdk/receive.c',
    'dpdk/send.c',
    'dpdk/stamps.c',
    'dpdk/telemetry.c',
    'dpdk/trace.c',
  )
  deps += [dpdk, mnl]
  c_args = ['-DALLOW_EXPERIMENTAL_API'] # for rte_eth_read_clock()
  c_args += cc.get_supported_arguments('-mprfchw') # CPUs that cannot prefetch to write pass over it
  c_args += cc.get_supported_arguments('-mtune=generic') # DPDK's -march would halve wide loads
else
  sources += files('dpdk/absent.c')
endif

if bpf.found() and xdp.found()
  sources += files('dpdk/pmd/af_xdp.c', 'dpdk/pmd/own_mappings.c')
  deps += [bpf, xdp]
elif dpdk.found()
  sources += files('dpdk/pmd/af_xdp_absent.c')
endif
