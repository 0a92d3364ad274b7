# SPDX-License-Identifier: BSD-3-Clause
sonded_sources += files(
  'matrix_prober.c',
  'matrix_service.c',
  'matrix_wire.c',
  'transfer_service.c',
)
