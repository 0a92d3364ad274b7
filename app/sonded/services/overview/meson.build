# SPDX-License-Identifier: BSD-3-Clause
sonded_sources += files(
  'diagnoser.c',
  'fleet_feed.c',
  'fleet_service.c',
  'incident_keeper.c',
  'incident_service.c',
  'inquiry.c',
  'overview.c',
  'standing.c',
  'trouble_service.c',
)
