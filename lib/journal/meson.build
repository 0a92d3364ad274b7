# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'journal.c',
  'journal_entry.c',
  'journal_file.c',
  'journal_gap.c',
  'journal_gather.c',
  'journal_messages.c',
  'journal_packer.c',
  'journal_page.c',
  'journal_reader.c',
  'journal_series.c',
  'journal_time.c',
  'journal_types.c',
  'journal_windows.c',
  'record_skim.c',
)
headers = [
  'journal.h',
  'journal_entry.h',
  'journal_file.h',
  'journal_gap.h',
  'journal_gather.h',
  'journal_messages.h',
  'journal_page.h',
  'journal_reader.h',
  'journal_time.h',
  'journal_types.h',
]
deps = [lib['base'], lib['record']]
