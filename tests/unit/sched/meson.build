# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'test_allocator.c',
  'test_counter_rate.c',
  'test_follow_host.c',
  'test_host_summary.c',
  'test_job_rails.c',
  'test_lender.c',
  'test_nic_fitness.c',
  'test_optimal.c',
  'test_place.c',
  'test_throttle.c',
  'test_tokens.c',
)
