# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'test_bandwidth.c',
  'test_matrix.c',
)
