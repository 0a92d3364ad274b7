# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'ip_address.c',
  'route.c',
  'route_record.c',
)
headers = [
  'ip_address.h',
  'route.h',
]
subdir('trace')
deps = [lib['base'], lib['record']]
