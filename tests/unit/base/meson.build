# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'test_field.c',
  'test_histogram.c',
  'test_hostlist.c',
  'test_json_writer.c',
  'test_log.c',
  'test_map.c',
  'test_nanotime.c',
  'test_offset.c',
  'test_option.c',
  'test_pack.c',
  'test_reply.c',
  'test_ring.c',
  'test_worker.c',
)
