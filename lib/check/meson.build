# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'check.c',
  'doctor.c',
  'survey.c',
)
headers = [
  'check.h',
  'doctor.h',
  'survey.h',
]
deps = [lib['base'], lib['host']]
