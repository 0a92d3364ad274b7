# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'incident.c',
  'incident_ledger.c',
  'incident_list.c',
  'incident_store.c',
  'link_flaps.c',
  'link_outages.c',
  'live_diagnosis.c',
  'member_mirror.c',
  'ranking.c',
  'snapshot.c',
  'trouble_mirror.c',
  'trouble_report.c',
)
headers = [
  'incident.h',
  'incident_ledger.h',
  'incident_list.h',
  'incident_store.h',
  'link_flaps.h',
  'live_diagnosis.h',
  'member_mirror.h',
  'ranking.h',
  'snapshot.h',
  'trouble_mirror.h',
  'trouble_report.h',
]
deps = [lib['base'], lib['diagnose'], lib['fabric'], lib['fleet'], lib['node'],
  lib['probe'], lib['record'], lib['sched']]
