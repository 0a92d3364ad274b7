# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'test_overview.c',
)
