# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'csv_integer.c',
  'csv_reader.c',
  'csv_split.c',
  'packet_joiner.c',
  'recorder.c',
  'recording.c',
  'recording_file.c',
  'recording_foreign.c',
  'recording_format.c',
  'recording_four_stamps.c',
  'recording_own.c',
  'recording_packet.c',
  'recording_rows.c',
  'thinning.c',
  'truth.c',
)
headers = [
  'csv_split.h',
  'edge_session.h',
  'recorder.h',
  'recording.h',
  'thinning.h',
  'truth.h',
]
deps = [lib['base'], lib['record']]
