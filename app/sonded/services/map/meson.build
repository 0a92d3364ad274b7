# SPDX-License-Identifier: BSD-3-Clause
sonded_sources += files(
  'cable_watch.c',
  'map_service.c',
  'neighbour_table.c',
  'tier_service.c',
)
