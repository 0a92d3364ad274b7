# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'device_pattern.c',
  'ethtool_query.c',
  'nic.c',
  'nic_address.c',
  'nic_counters.c',
  'nic_pci.c',
  'nic_stamps.c',
  'nic_verbs.c',
  'poll_core.c',
  'port_choice.c',
  'port_places.c',
  'port_spec.c',
  'rails.c',
  'sysfs.c',
  'topology.c',
  'topology_file.c',
  'topology_host.c',
  'topology_hwloc.c',
  'topology_nccl.c',
  'topology_roles.c',
)
deps = [lib['base'], expat, hwloc, ibverbs, mnl]
