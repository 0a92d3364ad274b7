# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'journal_fixture.c',
  'test_journal.c',
  'test_journal_gather.c',
  'test_journal_page.c',
  'test_journal_reader.c',
)
