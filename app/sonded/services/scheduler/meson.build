# SPDX-License-Identifier: BSD-3-Clause
sonded_sources += files(
  'lease_service.c',
  'load_journal.c',
  'load_watch.c',
  'place_service.c',
  'rail_inquiry.c',
  'rail_watch.c',
  'scheduler.c',
  'subscriptions.c',
)
