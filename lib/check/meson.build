# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'card.c',
  'check.c',
  'doctor.c',
  'survey.c',
  'surveyor.c',
)
headers = [
  'card.h',
  'check.h',
  'doctor.h',
  'survey.h',
  'surveyor.h',
]
deps = [lib['base'], lib['diagnose'], lib['host'], lib['record']]
