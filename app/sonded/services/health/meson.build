# SPDX-License-Identifier: BSD-3-Clause
sonded_sources += files(
  'check_service.c',
  'diagnose_service.c',
  'flap_service.c',
  'link_counters.c',
  'port_watch.c',
)
