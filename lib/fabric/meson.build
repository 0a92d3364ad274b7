# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'clusters.c',
  'ip_address.c',
  'map.c',
  'map_build.c',
  'map_leaves.c',
  'map_links.c',
  'map_switches.c',
  'map_tiers.c',
  'route.c',
  'route_record.c',
  'tally.c',
)
headers = [
  'ip_address.h',
  'map.h',
  'route.h',
]
subdir('trace')
deps = [lib['base'], lib['record']]
