# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'cluster_key.c',
  'engine.c',
  'large.c',
  'ledger.c',
  'prober.c',
  'reflector.c',
  'siphash_burst.c',
  'wire.c',
)
headers = [
  'cluster_key.h',
  'engine.h',
  'receipt.h',
  'session_settings.h',
  'wire.h',
]
deps = [lib['base'], sodium]
# gcc would clear the engine's records with `rep stos`, which is slow to start.
c_args = cc.get_supported_arguments('-mstringop-strategy=libcall')
