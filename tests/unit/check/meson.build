# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'test_card.c',
  'test_check.c',
)
