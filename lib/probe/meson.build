# SPDX-License-Identifier: BSD-3-Clause
sources = files(run_command(list_sources, check: true).stdout().split())
deps = [lib['base'], sodium]
# gcc would clear the engine's records with `rep stos`, which is slow to start.
c_args = cc.get_supported_arguments('-mstringop-strategy=libcall')
