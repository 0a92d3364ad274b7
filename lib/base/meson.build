# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'descriptors.c',
  'draft_file.c',
  'errand.c',
  'errors.c',
  'folders.c',
  'histogram.c',
  'hostlist.c',
  'json_key.c',
  'json_writer.c',
  'lease.c',
  'log.c',
  'log_relay.c',
  'nanotime.c',
  'offset.c',
  'option.c',
  'option_value.c',
  'phrase.c',
  'request.c',
  'ring.c',
  'stamp.c',
  'worker_thread.c',
)
deps = [jansson, libm, threads]

configure_file(output: 'built_with.h', configuration: built_with)
