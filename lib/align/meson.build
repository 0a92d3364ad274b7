# SPDX-License-Identifier: BSD-3-Clause
sources = files(run_command(list_sources, check: true).stdout().split())
deps = [lib['record'], sodium, zlib]
