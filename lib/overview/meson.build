# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'live_diagnosis.c',
  'member_mirror.c',
  'ranking.c',
  'snapshot.c',
  'trouble_mirror.c',
  'trouble_report.c',
)
headers = [
  'live_diagnosis.h',
  'member_mirror.h',
  'ranking.h',
  'snapshot.h',
  'trouble_mirror.h',
  'trouble_report.h',
]
deps = [lib['base'], lib['diagnose'], lib['fabric'], lib['fleet'], lib['node'], lib['sched']]
