# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'name_map.c',
  'record.c',
  'record_field.c',
  'record_tables.c',
)
headers = [
  'name_map.h',
  'record.h',
  'record_field.h',
  'record_tables.h',
  'record_types.h',
]
deps = [lib['base'], sodium]
