# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'test_message.c',
  'test_utc_vote.c',
  'test_wall_watch.c',
)
