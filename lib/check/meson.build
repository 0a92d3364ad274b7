# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'check.c',
  'doctor.c',
  'survey.c',
  'surveyor.c',
)
headers = [
  'check.h',
  'doctor.h',
  'survey.h',
  'surveyor.h',
]
deps = [lib['base'], lib['diagnose'], lib['host']]
