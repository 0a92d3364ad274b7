# SPDX-License-Identifier: BSD-3-Clause
sonded_sources += files(
  'load_journal.c',
  'scheduler.c',
  'scheduler_fleet.c',
  'scheduler_leases.c',
  'scheduler_load.c',
  'scheduler_nics.c',
  'scheduler_subscribers.c',
  'scheduler_topology.c',
)
