# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'test_recording.c',
  'test_thinning.c',
)
