# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'record.c',
  'record_field.c',
  'record_tables.c',
)
headers = [
  'record.h',
  'record_field.h',
  'record_tables.h',
  'record_types.h',
]
deps = [lib['base']]
