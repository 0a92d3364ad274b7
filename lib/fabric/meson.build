# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'cabling.c',
  'clusters.c',
  'file_entries.c',
  'file_ibnetdiscover.c',
  'file_list.c',
  'file_read.c',
  'file_saved_map.c',
  'host_groups.c',
  'ip_address.c',
  'map.c',
  'map_build.c',
  'map_cache.c',
  'map_entries.c',
  'map_known.c',
  'map_leaves.c',
  'map_links.c',
  'map_reply.c',
  'map_switches.c',
  'map_tiers.c',
  'map_wiring.c',
  'route.c',
  'route_record.c',
  'tally.c',
  'wiring_pattern.c',
)
headers = [
  'cabling.h',
  'fabric_file.h',
  'ip_address.h',
  'map.h',
  'map_cache.h',
  'map_reply.h',
  'route.h',
]
subdir('trace')
deps = [lib['base'], lib['record']]
