# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'model_fabric.c',
  'test_cabling.c',
  'test_fabric_file.c',
  'test_map.c',
  'test_map_cache.c',
  'test_wiring.c',
)
