# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'test_nic_address.c',
  'test_nic_counters.c',
  'test_port_choice.c',
  'test_port_merge.c',
  'test_port_spec.c',
)
