# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'test_channel.c',
  'test_contacts.c',
  'test_zmtp.c',
)
