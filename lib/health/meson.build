# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'blame_hosts.c',
  'blame_network.c',
  'blame_paths.c',
  'burst.c',
  'check.c',
  'diagnosis.c',
  'doctor.c',
  'evidence.c',
  'fault_report.c',
  'health_limits.c',
  'matrix.c',
  'matrix_cell.c',
  'matrix_plan.c',
  'matrix_result.c',
  'matrix_settings.c',
  'port_health.c',
  'saved_journal.c',
  'saved_matrix.c',
  'survey.c',
  'symptom.c',
)
deps = [lib['host'], lib['estimate'], lib['fleet']]
