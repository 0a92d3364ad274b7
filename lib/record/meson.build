# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'csv_integer.c',
  'csv_reader.c',
  'digest_set.c',
  'journal.c',
  'journal_file.c',
  'journal_page.c',
  'journal_reader.c',
  'journal_series.c',
  'line_reader.c',
  'packet_joiner.c',
  'record.c',
  'record_field.c',
  'recorder.c',
  'recording.c',
  'recording_foreign.c',
  'recording_format.c',
  'recording_own.c',
  'recording_packet.c',
  'recording_rows.c',
  'torn_line.c',
)
deps = [lib['base'], sodium, zlib]
