# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'test_incidents.c',
  'test_overview.c',
)
