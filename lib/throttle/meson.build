# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'counter_rate.c',
  'load_meter.c',
  'load_sampler.c',
  'probe_evidence.c',
  'read_budget.c',
  'resource.c',
  'resource_reader.c',
  'throttle.c',
  'throttle_reply.c',
  'throttle_settings.c',
  'tokens.c',
)
deps = [lib['host'], lib['record']]
