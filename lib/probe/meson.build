# SPDX-License-Identifier: BSD-3-Clause
sources = files(
  'agenda.c',
  'cluster_key.c',
  'emit.c',
  'engine.c',
  'large.c',
  'ledger.c',
  'prober.c',
  'receive.c',
  'reflector.c',
  'session_calls.c',
  'session_index.c',
  'siphash_burst.c',
  'wire.c',
)
headers = [
  'cluster_key.h',
  'engine.h',
  'receipt.h',
  'session_settings.h',
  'siphash_burst.h',
  'wire.h',
]
deps = [lib['base'], sodium]
# gcc would clear the engine's records with `rep stos`, which is slow to start.
c_args = cc.get_supported_arguments('-mstringop-strategy=libcall')
