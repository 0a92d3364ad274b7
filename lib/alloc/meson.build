# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'allocate.c',
  'allocator.c',
  'assignment.c',
  'demand.c',
  'host_ranking.c',
  'job_environment.c',
  'lease_file.c',
  'lease_store.c',
  'nic_fitness.c',
  'placement_reasons.c',
  'placement_reply.c',
  'traffic_check.c',
)
deps = [lib['host']]
