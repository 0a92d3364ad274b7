# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'model_fabric.c',
  'test_map.c',
)
